"""Settings, config files and plugins, and choosing a model."""
