"""Stand-ins for command-line programs: `mocks/_bin/`."""
