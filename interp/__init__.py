"""The method: no files, no pages, no scheduler."""
