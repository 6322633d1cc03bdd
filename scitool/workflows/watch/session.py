"""The loop of `watch`: place what has arrived, save it in order, and show the newest."""

import math
import re
import textwrap
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tqdm import tqdm

from scitool.core.arrays import Floats
from scitool.core.errors import ScitoolError, collected_warnings, first_few, warn
from scitool.io.captures import check_calibration_files
from scitool.io.formats.assembled import HAS_ROOM
from scitool.pipeline.live import Previewer
from scitool.pipeline.run import LocalExecutor, Pipeline
from scitool.pipeline.stream import Solved
from scitool.pipeline.stretches import Stretch, stretch_at
from scitool.viewer.live import Live, Shown
from scitool.workflows.reconstruct import Outcome
from scitool.workflows.watch.arrivals import Arrival, Arrivals
from scitool.workflows.watch.intake import Intake
from scitool.workflows.watch.monitor import GaugeInput, Monitor
from scitool.workflows.watch.picking import MixedNamesError, Picker
from scitool.workflows.watch.reading import stamp_of
from scitool.workflows.watch.rig import Rig
from scitool.workflows.watch.saving import Saving
from scitool.workflows.watch.settings import Watch, calibration_paths
from scitool.workflows.watch.shots import Shot

_IDLE_SECONDS = 0.01
_PREVIEW_SECONDS, _PREVIEW_SHARE = 0.25, 0.3  # While saving is behind: the least pause, and most of the time.
_SET_UP_SECONDS = 0.1  # Between attempts.
_LISTED = 5
_QUOTED = 32  # Characters of an earlier warning.
_COUNT_IS_AN_ESTIMATE = "Overwritten ones are counted from the files' times, so later times and masks may be off."


class Session:
    """A session is one run of `watch`. `stopped` is set by the first Ctrl-C, and `stack` holds what it opens."""

    def __init__(self, watch: Watch, live: Live, monitor: Monitor, stopped: threading.Event, stack: ExitStack) -> None:
        self._watch, self._live, self._monitor, self._stopped, self._stack = watch, live, monitor, stopped, stack
        self._saving: Saving | None = None
        self._unplaced: deque[Shot] = deque()
        self._rows = 0  # How many shots have been placed.
        self._newest: tuple[Shot, Floats, float] | None = None  # With the time at which it was read.
        self._said: set[str] = set()
        self._preview_after = 0.0
        self._picker = Picker(watch.folder, watch.profile.sensor.select)

    def run(self) -> Outcome | None:
        """Solve what arrives until the user stops it or enough has come, and return what was saved, if anything."""
        self._start_intake([], None)
        if not (rig := self._wait_for_rig()):
            return None
        self._set_up(rig)
        with self._noting_progress():
            while not self._has_ended():
                self._step()
            self._step(is_finishing=True)
            outcome = self._finish(self._saving) if self._saving and rig.timeline else None
        self._report_losses()
        return outcome

    def _start_intake(self, earlier: list[Shot], size: tuple[int, int] | None) -> None:
        watch = self._watch
        ignored = calibration_paths(watch.profile) + watch.outputs("")
        arrivals = Arrivals(watch.folder, watch.profile.sensor, ignored, self._picker, self._notify)
        arrivals.recall(earlier)
        arrivals.size = size or arrivals.size
        intake = Intake(arrivals, (watch.stop_after or math.inf) - len(earlier))
        self._intake: Intake = self._stack.enter_context(intake.running())

    def _has_ended(self) -> bool:
        """Tell whether nothing more will arrive, and pass on why files cannot be taken."""
        if self._stopped.is_set():
            self._intake.finish()
        has_ended, troubles = self._intake.has_ended(), list(self._intake.troubles.values())
        self._live.troubles = troubles[-_LISTED:]
        for text in () if has_ended else troubles:
            self._warn_once(text)
        return has_ended

    def _notify(self, text: str) -> None:
        if text not in self._live.notices:
            self._live.notices.append(text)
            warn(text)

    def _warn_once(self, text: str) -> None:
        """Give a warning, unless one that differs only in its numbers was given. The end of the run sums them up."""
        if (kind := _kind_of(text)) not in self._said:
            self._said.add(kind)
            warn(text)

    def _wait_for_rig(self) -> Rig | None:
        """Wait for the first snapshot and for the mask. Return None if the user stops before any file has come."""
        while True:
            has_ended = self._has_ended()
            cause: str | None = self._watch.absent_file()
            if self._intake.held and not cause:
                if isinstance(found := self._try_rig(), Rig):
                    self._live.warnings = []
                    return found
                cause = found
            if cause:
                self._live.warnings = [f"Waiting: {cause}"]
                self._warn_once(f"Waiting: {cause}")
            if has_ended and self._stopped.is_set() and cause is not None:
                if causes := ([cause] if cause and self._intake.held else list(self._intake.troubles.values())):
                    raise ScitoolError(f"Nothing was solved: {first_few(causes, _LISTED)}")
                return None
            time.sleep(_SET_UP_SECONDS if cause else _IDLE_SECONDS)

    def _try_rig(self) -> Rig | str | None:
        """Return the rig, or why its mask is still awaited, or None if the file changed under the attempt."""
        profile, held = self._watch.profile_now(), self._intake.held
        try:
            check_calibration_files(profile)
        except ScitoolError as error:  # It was not there at the start, so it may be half written.
            return str(error)
        names = (
            self._intake.arrivals.renamed.get((each.shot.file, each.shot.version), each.shot.file) for each in held
        )
        if not (path := next(filter(stamp_of, (self._watch.folder / name for name in names)), None)):
            return f"The files that were read have left {self._watch.folder}, and one is needed to set up."
        stamp = stamp_of(path)
        try:
            with collected_warnings() as remarks:
                rig = Rig.of(path, profile, self._picker.axes)
        except ScitoolError as error:
            time.sleep(_IDLE_SECONDS)
            if stamp_of(path) != stamp or not (stamp and stamp.size):
                return None
            if profile.calibration.mask:
                raise
            return f"{error} A file named mask in {self._watch.folder} will do too."
        for text in remarks:
            if HAS_ROOM not in text:
                warn(text)
        return rig

    def _set_up(self, rig: Rig) -> None:
        watch, self._rig = self._watch, rig
        pipeline = Pipeline(rig.capture, watch.settings)
        method = pipeline.method
        watch.check_outputs(method.name, [*rig.paths, *method.files])
        pipeline.executor = executor = LocalExecutor(method)
        watch.invocation.say(f"{watch.folder}: {method.name}")
        self._previewer = Previewer(pipeline, executor)
        self._live.record = {"method": method.name, "settings": method.describe(), "profile": rig.profile.stated()}
        earlier: list[Shot] = []
        if watch.destination:
            self._saving = Saving(watch, rig, pipeline, executor)
            self._stack.enter_context(self._saving.open())
            earlier = list(self._saving.spool.shots)
            self._unplaced.extend(earlier)
            self._live.arrived = len(earlier)
        if earlier or self._intake.arrivals.size != rig.stored_size:  # The mask may have settled other axes.
            self._intake.abandon()
            self._start_intake(earlier, rig.stored_size)
        self._stack.callback(self._intake.abandon)  # Before the journal is closed.
        self._intake.send_to(self._keep)

    def _keep(self, arrival: Arrival) -> None:
        """Take an arrival into our own keeping. This runs on the intake's thread."""
        image = self._rig.cropped(arrival.image)
        if self._saving:
            self._saving.keep(arrival.shot, image)
        self._newest = arrival.shot, image, time.monotonic()
        self._unplaced.append(arrival.shot)
        self._live.note_arrival(0 if arrival.is_repeat else 1)

    def _step(self, is_finishing: bool = False) -> None:
        saving, timeline = self._saving, self._rig.timeline
        for _ in range(len(self._unplaced)):
            (saving.place if saving else timeline.add)(self._unplaced.popleft(), self._rows)
            self._rows += 1
        if saving and is_finishing:
            return
        if saving and len(timeline) > saving.done + 1 and time.monotonic() > self._preview_after:
            self._preview()
        if saving and (solved := saving.advance(is_complete=False)):
            self._show_saved(saving, solved[-1])
            return
        if saving:  # The rest wait only for their neighbours, and are safe on disk.
            self._live.saved = len(timeline)
        if not self._preview():
            time.sleep(_IDLE_SECONDS)

    def _finish(self, saving: Saving) -> Outcome:
        """Solve all that is left, and write the result."""
        total = len(self._rig.timeline)
        if self._stopped.is_set() and saving.done < total:
            self._watch.invocation.say(
                f"Finishing the last {total - saving.done} of {total} snapshots. Press Ctrl-C again to stop now."
            )
        with tqdm(total=total, initial=saving.done, unit="snapshot", leave=False, disable=None) as bar:
            while solved := saving.advance(is_complete=True):
                self._show_saved(saving, solved[-1])
                bar.update(len(solved))
        self._live.saved = saving.done
        with collected_warnings() as remarks:
            outcome = saving.publish(self._intake.arrivals.renamed, self._intake.troubles)
        for text in remarks:
            self._sum_up(text)
        return outcome

    def _sum_up(self, text: str) -> None:
        """Give one of the result's warnings. If it was given during the run, only add which snapshots it is about."""
        warning, _, snapshots = text.partition(" This is about ")
        if _kind_of(warning) not in self._said:
            warn(text)
        elif snapshots:
            start = textwrap.shorten(warning.removeprefix(f"{self._watch.folder}: "), _QUOTED, placeholder=" ...")
            self._watch.invocation.say(f'{self._watch.folder}: the warning "{start}" is about {snapshots}')

    @contextmanager
    def _noting_progress(self) -> Iterator[None]:
        try:
            yield
        except MixedNamesError:
            raise
        except BaseException:
            if self._saving and (count := len(self._saving.spool.shots)):
                self._watch.invocation.say(
                    f"{self._watch.folder}: stopped with {count - self._saving.done} of {count} snapshots left to "
                    "solve. All are kept. Repeat the command with --resume to go on."
                )
            raise

    def _report_losses(self) -> None:
        folder, gaps, causes = self._watch.folder, self._rig.timeline.gaps(), list(self._intake.troubles.values())
        if gaps:
            places = [f"{count} {where}" for where, count in gaps.items()]
            is_estimate = any(each.version for each in self._rig.timeline.shots)
            warn(
                f"{folder}: {sum(gaps.values())} of the camera's snapshots were missed: {first_few(places, _LISTED)}. "
                + (_COUNT_IS_AN_ESTIMATE if is_estimate else "Those after a gap keep their times and masks.")
            )
        if doubt := self._rig.timeline.doubt():
            warn(f"{folder}: {doubt}")
        if causes:
            more = f" There are {len(causes) - _LISTED} more." if len(causes) > _LISTED else ""
            warn(f"{folder}: {len(causes)} of its files could not be taken. {' '.join(causes[:_LISTED])}{more}")

    def _preview(self) -> bool:
        """Solve the newest snapshot alone and show it, unless it is shown already. Tell whether that was done."""
        newest, timeline, started = self._newest, self._rig.timeline, time.monotonic()
        number = len(timeline) - 1
        if number < 0 or (self._live.shown and self._live.shown.number >= number):
            return False
        if self._saving:
            raw = self._saving.capture.raw.read(number, number + 1)[0]
        elif newest and newest[0] is timeline.shots[-1]:
            raw = newest[1]
        else:
            return False
        solved, stretch = self._previewer.solve(raw, timeline.exposure_numbers[number])
        self._show(number, raw, solved, stretch)
        for text in () if self._saving else stretch.warnings:
            self._warn_once(text)
        self._preview_after = started + max(_PREVIEW_SECONDS, (time.monotonic() - started) / _PREVIEW_SHARE)
        return True

    def _show_saved(self, saving: Saving, solved: Solved) -> None:
        number = saving.done - 1
        stretch = stretch_at(saving.stretches, number)
        self._live.saved = max(saving.done, self._live.saved or 0)
        for text in stretch.warnings:
            self._warn_once(text)
        if not self._live.shown or self._live.shown.number < number:
            self._show(number, saving.capture.raw.read(number, number + 1)[0], solved, stretch)

    def _show(self, number: int, raw: Floats, solved: Solved, stretch: Stretch) -> None:
        timeline, newest = self._rig.timeline, self._newest
        times = self._rig.capture.timing.frame_times_ms(range(number, number + 1), len(solved.frames))
        self._live.shown = Shown(number, timeline.shots[number].file, solved.frames, times)
        self._live.warnings = list(stretch.warnings)
        delay = 0.0
        if newest:  # A later file's time is by the same clock, which may not be ours.
            behind = (newest[0].modified_ns - timeline.shots[number].modified_ns) / 1e9
            delay = time.monotonic() - newest[2] + max(behind, 0)
        capture = self._previewer.capture_of(raw, timeline.exposure_numbers[number])
        self._monitor.newest = GaugeInput(capture, solved, delay)


def _kind_of(warning: str) -> str:
    return re.sub(r"[\d.]+", "", warning)
