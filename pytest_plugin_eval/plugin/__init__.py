"""The plugin under test: finding it, what it offers, whether it loads, and the hash of its files."""
