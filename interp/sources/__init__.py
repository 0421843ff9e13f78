"""Readers for logs and memory files. They take text, never paths."""
