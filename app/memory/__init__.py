"""The user's memory files: the history of edits to each, and bringing the kept ones into it."""
