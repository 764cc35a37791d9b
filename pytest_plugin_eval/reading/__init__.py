"""Reads users' text, YAML, Markdown and JSON, and says on which line a mistake is."""
