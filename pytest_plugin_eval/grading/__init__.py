"""Turns a run into verdicts: the types of grader, Python graders and the judge."""
