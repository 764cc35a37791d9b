"""Reads the commands of a run and of its hooks, and the scripts that they start. Nothing is run."""
