"""The reconstruction methods. Each has a folder, and `method.py` says what the pipeline asks of it."""
