"""The method: no store, no pages, no scheduler."""
