"""From evidence to verified edits: the paper's loop, gates, reflectors, refiners and rival methods."""
