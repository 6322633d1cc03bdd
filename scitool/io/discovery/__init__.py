"""Which array of a file is meant, and which of its axes is time."""
