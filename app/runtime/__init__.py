"""Where episodes are played and measured: in a local batch, or on Ray."""
