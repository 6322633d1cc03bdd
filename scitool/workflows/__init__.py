"""One module for each job that touches files. A command calls one of these."""
