"""Putting the page before the user, until they stop it."""

import os
import signal
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from scitool.core.signals import END_SIGNALS
from scitool.viewer.server import serving


@dataclass(frozen=True)
class Page:
    """A page is served on this port, and may be opened in a browser. `report` tells the user its address."""

    port: int | None
    opens_browser: bool
    report: Callable[[str], None]

    @contextmanager
    def open(self, routes: list[web.RouteDef], last_words: Callable[[], str]) -> Iterator[threading.Event]:
        """Serve the page for the length of the block, and yield the event that Ctrl-C sets."""
        with serving(routes, self.port, last_words) as address, _stop_signals() as stopped, ExitStack() as stack:
            self.report(f"Open {address} and stop with Ctrl-C.")
            sys.stdout.flush()
            # With no display, a text browser would take over the terminal.
            has_display = sys.platform in ("win32", "darwin") or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
            if self.opens_browser and has_display:
                link = stack.enter_context(_private_link(address))
                threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
            yield stopped


@contextmanager
def _private_link(address: str) -> Iterator[str]:
    """Yield the URL of a private file that leads to the address. Any user can read a browser's command line."""
    with tempfile.TemporaryDirectory(prefix="scitool-", ignore_cleanup_errors=True) as folder:
        file = Path(folder, "open.html")
        file.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={address}">', "utf-8")
        yield file.as_uri()


@contextmanager
def _stop_signals() -> Iterator[threading.Event]:
    """Yield an event that the first Ctrl-C sets, so that the work in hand can finish. A second interrupts it."""
    stopped = threading.Event()

    def stop(*_: object) -> None:
        if stopped.is_set():
            raise KeyboardInterrupt
        stopped.set()

    before = {each: signal.signal(each, stop) for each in (signal.SIGINT, *END_SIGNALS)}
    try:
        yield stopped
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
