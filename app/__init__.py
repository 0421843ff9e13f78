"""What users touch: the API, the command line, the viewer and the benchmarks."""
