"""The Dash viewer. It reads a store and needs no model."""
