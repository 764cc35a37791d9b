"""All that could change a run, as a fingerprint."""
