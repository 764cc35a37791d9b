"""Files that hold many cases, one a row: `routing.yaml` and skill-creator's files."""
