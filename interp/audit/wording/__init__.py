"""Read the English of a rule, as far as a check can be drafted from it."""
