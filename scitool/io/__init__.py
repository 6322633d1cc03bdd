"""Files: one module per format, finding roles and axes, and safe writing."""
