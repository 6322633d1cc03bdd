"""How every CPU kernel is compiled and cached."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event

_FOLDER = Path(__file__).parents[1]
_SOURCES = _FOLDER / "layout.py", *sorted(_FOLDER.glob("cpu/*.py"))
_VERSION = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:10]


def compiled(**options: Any) -> Callable[[Any], Any]:
    """Return a decorator that makes a function a cached kernel, with these further options of `numba.njit`."""

    def decorate(function: Any) -> Any:
        # numba names its cache after the function, and notices edits only to that function's own file.
        function.__qualname__ += f"_{_VERSION}"
        return numba.njit(nogil=True, cache=True, error_model="numpy", **options)(function)

    return decorate


class _Announcer(event.Listener):
    """Logs a notice when a kernel is compiled, which would otherwise be a long silence."""

    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"].py_func.__module__.startswith("scitool."):
            logging.getLogger("scitool").info("Compiling for this processor. That takes up to a minute, once.")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
