"""Matrices and tables, drawn as figures, SVG and HTML."""
