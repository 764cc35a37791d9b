"""The values that every other part shares: cases, runs, traces, files and endings."""
