"""Kernels for an NVIDIA GPU, which Triton compiles at their first use."""
