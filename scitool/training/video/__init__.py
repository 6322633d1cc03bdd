"""Simulated captures, and the task of the video networks."""
