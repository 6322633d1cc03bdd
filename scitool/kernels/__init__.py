"""Compiled code that takes arrays and gives arrays. It knows no network."""
