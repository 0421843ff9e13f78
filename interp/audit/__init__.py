"""Checks and judges: which rule was broken where."""
