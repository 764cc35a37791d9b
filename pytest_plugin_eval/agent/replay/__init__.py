"""Plays a run's replies through Claude Code again, to learn whether the model would see anything new."""
