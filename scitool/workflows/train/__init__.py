"""Training runs: what each starts from, and carrying it through."""
