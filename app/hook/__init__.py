"""The checks inside a coding agent. This runs at every tool call, so it does not even import numpy."""
