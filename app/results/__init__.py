"""Results as users hold them: episodes, heads and scores, with their statistics."""
