"""One file for each command's work, which is also its Python function."""
