"""Runs in which the user says more than the prompt."""
