"""The loop of `watch`: take what has arrived, save it in order, and show the newest."""

import threading
import time
from collections import deque
from contextlib import ExitStack

from scitool.core.arrays import Floats, as_floats
from scitool.core.errors import ScitoolError, warn
from scitool.io.captures import OpenedCapture, open_capture
from scitool.io.outputs import check_outputs
from scitool.pipeline.live import LiveSolver
from scitool.pipeline.stream import Solved
from scitool.viewer.live import Live, Shown
from scitool.workflows.reconstruct import Outcome
from scitool.workflows.watch.arrivals import Arrival, Arrivals
from scitool.workflows.watch.monitor import GaugeInput, Monitor
from scitool.workflows.watch.saving import Saving
from scitool.workflows.watch.settings import Watch, calibration_paths

_IDLE_SECONDS = 0.015
_LOOK_AHEAD_SECONDS, _LOOK_AHEAD_SHARE = 0.25, 0.3  # While saving is behind: the least pause, and most of the time.
_REREAD_SECONDS = 2


class Session:
    """A session is one run of `watch`. It numbers the snapshots in the order in which they arrive."""

    def __init__(self, watch: Watch, live: Live, monitor: Monitor) -> None:
        self._watch, self._profile, self._live, self._monitor = watch, watch.profile, live, monitor
        self._queue: deque[tuple[int, Arrival]] = deque()  # With the number of each one's first snapshot.
        self._saving: Saving | None = None
        self._look_ahead_after = 0.0

    def run(self, stopped: threading.Event, stack: ExitStack) -> Outcome | None:
        """Solve what arrives until `stopped` is set or enough is done, and return what was saved, if anything."""
        watch = self._watch
        self._arrivals = self._new_arrivals({})
        while not (first := self._arrivals.poll()):
            if stopped.is_set():
                return None
            time.sleep(_IDLE_SECONDS)
        self._set_up(first[0], stack)
        if self._saving and self._saving.done:
            self._arrivals, first = self._new_arrivals(self._saving.sources), []
            self._arrivals.size = self._opened.stored_size
            self._live.arrived = self._live.saved = self._saving.done
        self._enqueue(first)
        while not (stopped.is_set() or self._is_complete()):
            self._enqueue(self._arrivals.poll())
            if not self._queue:
                time.sleep(_IDLE_SECONDS)
            elif self._saving:
                self._save_next(self._saving, stopped)
            else:
                self._show_newest(in_turn=True)
                self._queue.clear()
        if self._saving and self._saving.done:
            return self._saving.publish(watch.invocation, watch.resume or watch.invocation.force)
        return None

    def _is_complete(self) -> bool:
        done = self._saving.done if self._saving else self._live.arrived if self._live.shown else 0
        return done >= (self._watch.stop_after or float("inf"))

    def _new_arrivals(self, taken: dict[str, int]) -> Arrivals:
        ignored = calibration_paths(self._profile) + self._watch.outputs("")
        return Arrivals(self._watch.folder, self._profile.sensor, ignored, taken, self._notify)

    def _notify(self, text: str) -> None:
        if text not in self._live.notices:
            self._live.notices.append(text)
            warn(text)

    def _set_up(self, first: Arrival, stack: ExitStack) -> None:
        watch = self._watch
        self._opened: OpenedCapture = open_capture(str(first.path), self._profile).counted_in_order()
        self._arrivals.size = self._opened.stored_size
        self._solver = LiveSolver(self._opened.capture, watch.settings, self._notify)
        method = self._solver.pipeline.method
        watch.invocation.say(f"{watch.folder}: {method.name}")
        self._solver.solve(0, self._opened.capture.raw.read(0, 1)[0], in_turn=False)
        self._live.record = {
            "method": method.name,
            "settings": method.describe(),
            "profile": self._opened.profile.stated(),
        }
        if watch.destination:
            outputs = watch.outputs(method.name)
            check_outputs(outputs, [*self._opened.paths, *method.files], watch.resume or watch.invocation.force)
            self._saving = Saving(watch.folder, outputs, watch.destination, self._opened, self._solver)
            stack.enter_context(self._saving.open(watch.resume, watch.invocation.force))

    def _enqueue(self, arrivals: list[Arrival]) -> None:
        for arrival in arrivals:
            self._queue.append((self._live.arrived, arrival))
            self._live.note_arrival(len(arrival.snapshots))

    def _read(self, arrival: Arrival, index: int) -> Floats:
        image = self._arrivals.open(arrival.path).read(index, index + 1)[0]
        x, y, width, height = self._profile.sensor.roi or (0, 0, *image.shape[::-1])
        return as_floats(image[y : y + height, x : x + width])

    def _save_next(self, saving: Saving, stopped: threading.Event) -> None:
        """Solve and save the oldest snapshot in the queue."""
        number, arrival = self._queue.popleft()
        if rest := arrival.snapshots[1:]:
            self._queue.appendleft((number + 1, Arrival(arrival.path, rest, arrival.closed)))
        if self._queue and time.monotonic() > self._look_ahead_after:
            self._show_newest(in_turn=False)
        if (raw := self._read_patiently(arrival, stopped)) is None:
            return
        solved = self._solver.solve(number, raw)
        saving.append(arrival.path.name, solved)
        self._live.saved = saving.done
        self._show(number, arrival, raw, solved)

    def _read_patiently(self, arrival: Arrival, stopped: threading.Event) -> Floats | None:
        """Read a snapshot, and retry for a while, since a file that is still growing may change under a read."""
        deadline = time.monotonic() + _REREAD_SECONDS
        while True:
            try:
                return self._read(arrival, arrival.snapshots[0])
            except ScitoolError as error:
                if stopped.wait(_IDLE_SECONDS):
                    return None
                self._enqueue(self._arrivals.poll())
                has_later_file = self._queue and self._queue[-1][1].path != arrival.path
                if time.monotonic() > deadline and (has_later_file or not arrival.path.exists()):
                    self._notify(f"Skipped snapshot {arrival.snapshots[0]} of {arrival.path.name}: {error}")
                    return None

    def _show_newest(self, in_turn: bool) -> None:
        (first, arrival), started = self._queue[-1], time.monotonic()
        number = first + len(arrival.snapshots) - 1
        if self._live.shown and self._live.shown.number >= number:
            return
        try:
            raw = self._read(arrival, arrival.snapshots[-1])
        except ScitoolError:
            return  # It is being written to, so a newer snapshot is coming.
        self._show(number, arrival, raw, self._solver.solve(number, raw, in_turn))
        self._look_ahead_after = started + max(_LOOK_AHEAD_SECONDS, (time.monotonic() - started) / _LOOK_AHEAD_SHARE)

    def _show(self, number: int, arrival: Arrival, raw: Floats, solved: Solved) -> None:
        if self._live.shown and self._live.shown.number >= number:
            return
        times = self._opened.profile.coding.frame_times_ms(range(number, number + 1), len(solved.frames))
        self._live.shown = Shown(number, arrival.path.name, solved.frames, times)
        self._monitor.newest = GaugeInput(self._solver, number, raw, solved, max(time.time() - arrival.closed, 0))
