"""ScienceWorld, and the routes through its rooms."""
