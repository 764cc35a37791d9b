"""Follows Claude Code's events and debug log, to count usage and decide how a run ended."""
