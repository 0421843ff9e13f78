"""ALFWorld (Shridhar et al., 2021), as text."""
