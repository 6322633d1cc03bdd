"""A capture's white value and noise."""
