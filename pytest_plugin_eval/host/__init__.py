"""This machine: the Claude Code binary, credentials, environment, secrets, trust and processes."""
