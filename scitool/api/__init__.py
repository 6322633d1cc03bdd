"""The Python API: NumPy in, NumPy out. Time comes first in every array."""

from scitool.api.functions import check_mask, estimate_depth, evaluate, export, load, simulate, trace, trace_motion
from scitool.api.solving import reconstruct, solve
from scitool.camera.operator import Operator

__all__ = [
    "Operator",
    "check_mask",
    "estimate_depth",
    "evaluate",
    "export",
    "load",
    "reconstruct",
    "simulate",
    "solve",
    "trace",
    "trace_motion",
]
