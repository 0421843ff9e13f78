"""An agent in an environment: retrieving a memory, and playing an episode."""
