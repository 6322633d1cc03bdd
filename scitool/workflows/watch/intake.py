"""Reading a folder on a thread of its own, so that a slow method never makes `watch` miss a file."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context

from scitool.workflows.watch.arrivals import Arrival, Arrivals

_LEAST_PAUSE_SECONDS = 0.004
_POLLING_SHARE = 0.1  # Of one core, at most, while nothing comes. A folder of very many files is listed less often.
# Reading a file hands back Python's lock at each of many system calls, and waits this long for it each time.
_SWITCH_SECONDS = 0.0001
_MOST_HELD_BYTES = 2**28


class Intake:
    """The intake reads up to `most` snapshots. It holds the first ones in memory, until it is told where they go."""

    def __init__(self, arrivals: Arrivals, most: float) -> None:
        self.arrivals, self._most = arrivals, most
        self.held: list[Arrival] = []
        self.troubles: dict[str, str] = {}  # Why files cannot be taken, by name.
        self._keep: Callable[[Arrival], None] | None = None
        self._lock, self._is_abandoned, self._is_finishing = threading.Lock(), False, False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=copy_context().run, args=[self._run], daemon=True)

    @contextmanager
    def running(self) -> Iterator["Intake"]:
        """Read the folder for the length of the block."""
        usual = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._thread.start()
        try:
            yield self
        finally:
            self.abandon()
            sys.setswitchinterval(usual)

    def abandon(self) -> None:
        """Stop reading at once."""
        self._is_abandoned = True
        self._thread.join()

    def finish(self) -> None:
        """Ask for one last look, which takes all that is whole by now."""
        self._is_finishing = True

    def has_ended(self) -> bool:
        """Tell whether nothing more will arrive, and raise the error if one was the cause."""
        is_alive = self._thread.is_alive()
        if self._error:
            raise self._error
        return not is_alive

    def send_to(self, keep: Callable[[Arrival], None]) -> None:
        """Pass each arrival to `keep` from now on, starting with those that are held."""
        with self._lock:
            for arrival in self.held:
                keep(arrival)
            self.held, self._keep = [], keep

    def _run(self) -> None:
        try:
            is_last = False
            while not is_last and self._most > 0 and not self._is_abandoned:
                is_last, started = self._is_finishing, time.thread_time()
                for arrival in self.arrivals.poll(is_last):
                    self._pass_on(arrival)
                    started = time.thread_time()
                    if self._most <= 0 or self._is_abandoned:
                        break
                self.troubles = self.arrivals.troubles(lasting=not is_last)
                time.sleep(min(max(_LEAST_PAUSE_SECONDS, (time.thread_time() - started) / _POLLING_SHARE), 0.25))
        except Exception as error:
            self._error = error

    def _pass_on(self, arrival: Arrival) -> None:
        while len(self.held) * arrival.image.nbytes > _MOST_HELD_BYTES and not self._is_abandoned:
            time.sleep(_LEAST_PAUSE_SECONDS)
        with self._lock:
            (self._keep or self.held.append)(arrival)
        self._most -= not arrival.is_repeat
