"""A model that plays a script, behind a Messages API on loopback."""
