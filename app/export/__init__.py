"""An episode's evidence as files. Nothing here needs a model."""
