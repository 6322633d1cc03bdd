"""Shipped weights, their cards, and the checkpoint format."""
