"""One file for each type of grader. To add one, subclass `GraderSpec` and list it in `registry.py`."""
