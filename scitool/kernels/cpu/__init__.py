"""Kernels for a CPU, which numba compiles at their first use."""
