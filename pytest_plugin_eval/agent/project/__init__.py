"""Gives a run a project's files, or a fixture's own, and keeps the run confined all the same."""
