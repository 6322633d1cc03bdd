"""Declaring, compiling, caching and calling CPU kernels.

numba is only the compiler. Each kernel becomes self-contained machine code, so a later run loads it without numba.
"""
