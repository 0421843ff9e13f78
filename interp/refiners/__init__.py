"""Reflectors and refiners."""
