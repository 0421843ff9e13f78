"""Small networks that choose among options beside a frozen model: their decisions, trainers and files."""
