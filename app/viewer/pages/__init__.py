"""One module for each page: `layout` draws it from the URL, and `register` adds its callbacks."""
