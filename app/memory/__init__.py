"""The user's memory files: versions, decisions on edits, and patches."""
