"""Runs on disk: writing their evidence, and finding those that may be used again."""
