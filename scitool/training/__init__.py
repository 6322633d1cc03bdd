"""One training loop, and the data that it draws on."""
