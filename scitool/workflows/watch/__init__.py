"""Reconstructing each file that a camera adds to a folder, and showing the newest on the page."""

from contextlib import ExitStack

from scitool.viewer.live import Live
from scitool.workflows.page import Page
from scitool.workflows.reconstruct import Outcome
from scitool.workflows.watch.monitor import Monitor
from scitool.workflows.watch.session import Session
from scitool.workflows.watch.settings import Watch


def watch_folder(watch: Watch, page: Page) -> Outcome | None:
    """Watch a folder until it is stopped, and return what was saved, or None if nothing was."""
    watch.check()
    live = Live(str(watch.folder), saved=0 if watch.destination else None)
    monitor = Monitor(live)
    with page.open(live.routes(), live.last_words) as stopped, monitor.running(), ExitStack() as stack:
        return Session(watch, live, monitor, stopped, stack).run()
