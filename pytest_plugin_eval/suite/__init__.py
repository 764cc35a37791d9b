"""Files to cases: discovery, parsing, validation and lint."""
