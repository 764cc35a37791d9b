"""What a run may read, write and start."""
