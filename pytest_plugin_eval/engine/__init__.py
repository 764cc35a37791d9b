"""Plans cases, hands out their runs and gathers the result, with no knowledge of pytest."""
