"""A run to verdicts: the six graders, Python graders and the judge."""
