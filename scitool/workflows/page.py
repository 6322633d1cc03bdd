"""Putting the page before the user, until they stop it."""

import os
import signal
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from aiohttp import web

from scitool.viewer.server import serving


@dataclass(frozen=True)
class Page:
    """--port and --no-browser, and what tells the user the address."""

    port: int | None
    opens_browser: bool
    report: Callable[[str], None]

    @contextmanager
    def open(self, routes: list[web.RouteDef]) -> Iterator[threading.Event]:
        """Yields what Ctrl-C sets."""
        with serving(routes, self.port) as address, _stop_signals() as stopped:
            self.report(f"Open {address} and stop with Ctrl-C.")
            sys.stdout.flush()
            # With no display, a text browser would take over the terminal.
            has_display = sys.platform in ("win32", "darwin") or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
            if self.opens_browser and has_display:
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            yield stopped


@contextmanager
def _stop_signals() -> Iterator[threading.Event]:
    """The first lets the work in hand finish. A second interrupts it."""
    stopped = threading.Event()

    def stop(*_: object) -> None:
        if stopped.is_set():
            raise KeyboardInterrupt
        stopped.set()

    before = {each: signal.signal(each, stop) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stopped
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
