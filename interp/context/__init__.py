"""What the model reads: prompts, trajectories, and edits to them."""
