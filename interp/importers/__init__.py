"""Readers for logs and memory files."""
