"""Policies whose decisions come from a small trained network: a reader, a writer and a trigger for reminders."""
