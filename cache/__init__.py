"""The store: episodes, heads, memories and runs on disk."""
