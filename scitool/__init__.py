"""Video from snapshot compressive cameras. Only the names in `__all__` are public."""

from typing import TYPE_CHECKING, Any

from scitool.core.errors import ScitoolError, ScitoolWarning
from scitool.core.threads import shorten_spinning

if TYPE_CHECKING:
    from scitool.api import (
        Operator,
        check_mask,
        estimate_depth,
        evaluate,
        export,
        load,
        reconstruct,
        simulate,
        solve,
        trace,
        trace_motion,
    )

__version__ = "0.3.0"
__all__ = [
    "Operator",
    "ScitoolError",
    "ScitoolWarning",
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

shorten_spinning()


def __getattr__(name: str) -> Any:
    # On first use, so that `scitool --help` loads no numeric library.
    if name in __all__:
        from scitool import api

        return getattr(api, name)
    raise AttributeError(f"module 'scitool' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
