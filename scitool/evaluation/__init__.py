"""Scores against a truth, and reports of them."""
