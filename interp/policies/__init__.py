"""A memory system as small policies that compose: what is written, how it is managed, and what is read when."""
