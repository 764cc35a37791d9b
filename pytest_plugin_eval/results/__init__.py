"""Verdicts to a result: scores, intervals, stored evidence and JSON."""
