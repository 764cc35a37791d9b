"""The model that judges: what it is shown, how it is reached, and how its votes decide."""
