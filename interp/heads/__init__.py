"""Retrieval heads: their names, scores, supervision and published lists."""
