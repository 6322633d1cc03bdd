"""Captures made from known frames."""
