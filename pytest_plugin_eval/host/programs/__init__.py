"""The programs on PATH, and what they need in order to run."""
