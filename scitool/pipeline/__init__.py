"""The one way from a capture to frames. Start with `run.Pipeline`, which takes a capture and a `settings.Settings`."""
