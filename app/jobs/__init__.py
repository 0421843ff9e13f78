"""Long work that reports through the store."""
