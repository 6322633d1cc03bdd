"""Saying so when a CPU kernel is compiled, which would otherwise be a long silence."""

import functools
import logging
from typing import Any

from numba.core import event


class _Announcer(event.Listener):
    """Logs a notice when a kernel is compiled. numba reports that only if its cache has no such kernel."""

    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"].py_func.__module__.startswith("scitool."):
            logging.getLogger("scitool").info("Compiling for this processor. That takes up to a minute, once.")

    def on_end(self, event: Any) -> None:
        pass


@functools.cache
def announce_compiling() -> None:
    """Start telling the user whenever one of scitool's kernels is compiled."""
    event.register("numba:compile", _Announcer())
