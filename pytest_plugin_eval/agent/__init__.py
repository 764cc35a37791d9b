"""A case and an arm to a run: isolation, grants, the process and its trace."""
