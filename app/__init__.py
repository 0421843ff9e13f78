"""What users touch: the API, the command line and the viewer."""
