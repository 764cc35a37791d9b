"""Graders written in Python."""
