"""What the model used: attention (C), and causal experiments on segments."""
