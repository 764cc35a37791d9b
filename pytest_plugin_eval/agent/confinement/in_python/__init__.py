"""Modules that the Python of a hook or a command imports as it starts. They must run on Python 3.8."""
