"""Solving a capture that is still growing.

What is saved depends on the images alone, and never on when they came. The windows are those of a whole capture, and
each stretch gets its corrections and levels from its own first few snapshots. Only the preview heeds the clock.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

from scitool.camera.capture import Capture
from scitool.camera.stack import Stack
from scitool.core.arrays import Floats
from scitool.pipeline.mask_tracking import MaskTracker, Sighting
from scitool.pipeline.run import LocalExecutor, Pipeline
from scitool.pipeline.stream import Solved, Stream
from scitool.pipeline.stretches import MoveDetector, Stretch, part_of, steady_parts

SAMPLE = 8  # A stretch is calibrated from this many snapshots.
_LEVEL_CHANGE = 2  # The levels are estimated again once the scene is this many times brighter or dimmer.
_DIM_SNAPSHOTS = 32  # It must stay dimmer for this long, or a blinking scene would be all stretches.
_CALIBRATING_SHARE = 0.4  # Of the time, at most, for the preview.
_PREVIEW_SECONDS = 10  # The preview's corrections last no longer, so that they follow a change of focus.


def _calibrated(capture: Capture, numbers: range, pipeline: Pipeline) -> list[Stretch]:
    """Calibrate from these snapshots, and look for stuck pixels in them as is done on opening a whole capture."""
    if capture.camera.saturation is not None:
        dead = part_of(capture, numbers).with_stuck_pixels_found().camera.dead
        capture = replace(capture, camera=replace(capture.camera, dead=dead))
    return steady_parts(capture, numbers, pipeline.settings)


class LiveSolver:
    """A live solver gives each snapshot's final frames, as soon as no later snapshot can change them.

    `pipeline` has the camera, and `executor` its method. The first `done` snapshots are already saved. Those before
    `first` cannot be read any more, and `earlier` are their stretches.
    """

    def __init__(
        self, pipeline: Pipeline, executor: LocalExecutor, done: int, first: int = 0, earlier: Sequence[Stretch] = ()
    ) -> None:
        self.stretches = list(earlier)
        self.seen = first  # No snapshot from this one on has had any effect yet.
        self._pipeline, self._method, self._done, self._first = pipeline, executor.method, done, first
        self._stream = pipeline.stream_for(pipeline.capture, self.stretches)
        self._detector = MoveDetector(pipeline.capture.camera, pipeline.settings)
        self._open: int | None = first  # The start of a stretch that still waits for its sample.
        self._brightest, self._dim_count = 0.0, 0
        windows = self._stream.windows
        self._window_start = max(done - windows.overlap, first) // windows.stride * windows.stride
        self._held: Solved | None = None  # The snapshot that the last window shares with the next.

    def advance(self, capture: Capture, is_complete: bool) -> list[Solved]:
        """Solve the next window of the capture as it now is, and return the frames that have become final, if any."""
        final: list[Solved] = []
        while not final:
            end = self._window_start + self._stream.windows.length
            window = range(max(self._window_start, self._first), min(end, len(capture)))
            if not (self._is_calibrated(capture, window.stop, is_complete) and (is_complete or window.stop == end)):
                break
            if self._done >= len(capture):
                break
            final = self._solve(capture, window, end)[max(self._done - window.start, 0) :]
            self._done += len(final)
        return final

    def _solve(self, capture: Capture, window: range, end: int) -> list[Solved]:
        stream, held, self._held = self._stream, self._held, None
        if held and len(window) == 1:  # The capture ended with the last window.
            return [held]
        images = list(zip(window, capture.raw.read(window.start, window.stop), strict=True))
        solved = list(stream.solve_windows(self._method, [images]))
        if held:
            solved[0] = stream.blended(held, solved[0], window.start)
        if stream.windows.overlap and window.stop == end:
            self._held = solved.pop()
        self._window_start += stream.windows.stride
        return solved

    def _is_calibrated(self, capture: Capture, stop: int, is_complete: bool) -> bool:
        """Look at further snapshots until all before `stop` have their stretch, and tell whether they do."""
        while (self.seen if self._open is None else self._open) < stop:
            if self.seen < len(capture):
                self._look_at_next(capture)
            elif is_complete:
                self._close(capture)
            else:
                return False
        return True

    def _look_at_next(self, capture: Capture) -> None:
        number, had_mask = self.seen, self._detector.has_seen_mask
        sighting = self._detector.sight(capture, number)
        has_moved = self._detector.has_changed(capture, number, sighting)
        shows_at_last = self._open is None and self._detector.has_seen_mask and not had_mask
        if (has_moved or shows_at_last or self._has_other_levels(sighting)) and self._open != number:
            self._close(capture)
            self._open, self._brightest, self._dim_count = number, 0.0, 0
        self.seen += 1
        if self._open is not None:
            self._brightest = max(self._brightest, sighting.brightness)
            if self.seen - self._open == SAMPLE:
                self._close(capture)

    def _has_other_levels(self, sighting: Sighting) -> bool:
        settings = self._pipeline.settings
        if settings.peak is not None and settings.noise is not None:
            return False
        self._dim_count = self._dim_count + 1 if _LEVEL_CHANGE * sighting.brightness < self._brightest else 0
        return sighting.brightness > _LEVEL_CHANGE * self._brightest or self._dim_count >= _DIM_SNAPSHOTS

    def _close(self, capture: Capture) -> None:
        """Calibrate the stretch that is still open, from the snapshots that it has so far."""
        if self._open is not None:
            self.stretches += _calibrated(capture, range(self._open, self.seen), self._pipeline)
            self._stream = self._pipeline.stream_for(self._pipeline.capture, self.stretches)
            self._open = None


class Previewer:
    """A previewer solves the newest snapshot alone, to be shown. It follows the mask as fast as time allows."""

    def __init__(self, pipeline: Pipeline, executor: LocalExecutor) -> None:
        self._pipeline, self._method = pipeline, executor.method
        camera = pipeline.capture.camera
        self._camera = replace(camera, masks=replace(camera.masks, exposure_numbers=None))
        self._tracker = MaskTracker(self._camera)
        self._stream: Stream | None = None
        self._sighting: Sighting
        self._calibrated_at = self._rested_at = 0.0

    def capture_of(self, raw: Floats, exposure: int) -> Capture:
        """Return one image as a capture of its own, with the masks of the camera's exposure of this number."""
        whole, masks = self._pipeline.capture, replace(self._camera.masks, exposure_numbers=(exposure,))
        return replace(whole, raw=Stack.of(raw[None], whole.raw.label), camera=replace(self._camera, masks=masks))

    def solve(self, raw: Floats, exposure: int) -> tuple[Solved, Stretch]:
        """Return the frames of one image, and the corrections that it was solved with."""
        sighting, started = self._tracker.sight(raw, exposure), time.monotonic()
        if self._stream is None or (started >= self._rested_at and self._is_stale(sighting, started)):
            stretches = _calibrated(self.capture_of(raw, exposure), range(1), self._pipeline)
            self._stream = replace(self._pipeline.stream_for(self._pipeline.capture, stretches), camera=self._camera)
            self._sighting, self._calibrated_at = sighting, started
            self._rested_at = started + (time.monotonic() - started) / _CALIBRATING_SHARE
        (solved,) = self._stream.solve_windows(self._method, [[(exposure, raw)]])
        return solved, self._stream.stretches[0]

    def _is_stale(self, now: Sighting, when: float) -> bool:
        low, high = sorted((now.brightness, self._sighting.brightness))
        has_changed = now.differs_from(self._sighting) or now.found.any() > self._sighting.found.any()
        return bool(has_changed or high > _LEVEL_CHANGE * low or when > self._calibrated_at + _PREVIEW_SECONDS)
