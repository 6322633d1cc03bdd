"""Numbers from frames: scores against a truth."""
