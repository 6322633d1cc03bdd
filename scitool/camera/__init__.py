"""Pure physics on arrays: no files, and no solver."""
