"""Model adapters: the only code that imports torch."""
