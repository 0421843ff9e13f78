"""The user's own model, behind an OpenAI-compatible API."""
