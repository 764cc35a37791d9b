"""Mistakes in a case that loads, found before they cost a run."""
