"""Solving snapshots as they arrive. Nothing can be seen ahead, so the rig and the levels come from the latest few."""

import math
import time
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from scitool.calibration.alignment import Alignment
from scitool.camera.capture import Camera, Capture
from scitool.camera.stack import Stack
from scitool.core.arrays import Floats
from scitool.pipeline.preparation import PreparedCapture, prepare
from scitool.pipeline.run import LocalExecutor, Pipeline
from scitool.pipeline.settings import Settings
from scitool.pipeline.stream import Solved

_RECENT = 4
_LEVELS_EVERY = 32  # Snapshots.
_STALE_PIXELS = 0.25
_CALIBRATING_SHARE = 0.4  # Of the time, at most.


def capture_of(images: list[Floats], number: int, camera: Camera, label: str = "the newest snapshots") -> Capture:
    """Return these consecutive snapshots as a capture of their own. The last of them has this `number`."""
    return Capture(Stack.of(np.stack(images), label), _advanced(camera, number - len(images) + 1))


def _advanced(camera: Camera, snapshots: int) -> Camera:
    """Return the camera with its sequence of patterns moved on by this many snapshots."""
    masks = camera.masks
    return replace(camera, masks=replace(masks, first=(masks.first + snapshots * masks.frames) % len(masks.patterns)))


class LiveSolver:
    """A live solver keeps a pipeline up to date with the newest snapshots, and solves each one with it.

    `first` is the first file's capture, whose camera is the rig as it was calibrated. `notify` gets the warnings.
    """

    def __init__(self, first: Capture, settings: Settings, notify: Callable[[str], None]) -> None:
        self.camera, self.pipeline = first.camera, Pipeline(first, settings)
        self.pipeline.executor = self._executor = LocalExecutor(self.pipeline.method)
        self.last_change: int | None = None  # The snapshot from which the corrections hold, if they have changed.
        self.gauged_alignment: Alignment | None = None  # Where the gauges last found the mask.
        self._first, self._settings, self._notify = first, settings, notify
        self._recent: deque[Floats] = deque(maxlen=_RECENT if self.camera.masks.is_fixed else 1)
        self._is_set_up, self._count, self._calibrate_after = False, 0, 0.0
        self._is_provisional = False  # Calibrated from only one snapshot since the mask last moved.
        self._corrections: list[str] | None = None
        self._prepared: PreparedCapture

    def solve(self, number: int, raw: Floats, in_turn: bool = True) -> Solved:
        """Return the frames of one snapshot. One that is not `in_turn` is only a preview, and changes no estimate."""
        if not self._is_set_up:
            self._calibrate([raw], number)
            self._renew_pipeline([raw], number)
            self._is_set_up = True
        if in_turn:
            self._recent.append(raw)
            self._count += 1
            self._keep_up(number)
        stream = replace(self.pipeline.stream, camera=self._corrected)
        (solved,) = stream.solve_windows(self._executor.method, [[(number, raw)]])
        return solved

    def _keep_up(self, number: int) -> None:
        has_rested = time.monotonic() >= self._calibrate_after
        if has_rested and self._has_moved():
            self._keep_only_newest(number)
        elif self._count == _RECENT or (has_rested and self._is_provisional and len(self._recent) == _RECENT):
            self._is_provisional = False
            self._calibrate(list(self._recent), number)
            if self._prepared.rig and self._prepared.rig.drift_px:
                self._keep_only_newest(number)
        elif self._count > 1 and self._count % _LEVELS_EVERY:
            return
        self._renew_pipeline(list(self._recent), number)

    def _keep_only_newest(self, number: int) -> None:
        """Calibrate from the newest snapshot alone, because the others saw the mask somewhere else."""
        self._recent = deque([self._recent[-1]], self._recent.maxlen)
        self._is_provisional = True
        self._calibrate(list(self._recent), number)

    def _calibrate(self, images: list[Floats], number: int) -> None:
        started = time.monotonic()
        capture = replace(capture_of(images, number, self.camera), adjacent_patterns=self._first.adjacent_patterns)
        with warnings.catch_warnings(record=True, action="always") as caught:
            self._prepared = prepare(capture, self._settings)
        if not (self._prepared.rig and self._prepared.rig.drift_px):  # While a rig is aligned, its mask moves.
            for each in caught:
                self._notify(str(each.message))
        if self._corrections not in (None, self._prepared.corrections):
            self.last_change = number
        self._corrections = self._prepared.corrections
        # The prepared camera counts from the first of these snapshots, and this one from the first of the run.
        self._corrected = _advanced(self._prepared.capture.camera, len(images) - 1 - number)
        self._calibrate_after = started + (time.monotonic() - started) / _CALIBRATING_SHARE

    def _renew_pipeline(self, images: list[Floats], number: int) -> None:
        """Estimate the white value and the noise again, from these snapshots."""
        self.pipeline = self.pipeline.moved_to(
            replace(self._prepared, capture=capture_of(images, number, self._corrected))
        )

    def _has_moved(self) -> bool:
        if self._settings.align is False or not self.gauged_alignment:
            return False
        applied = self._prepared.rig.alignment if self._prepared.rig else None
        distance = self.gauged_alignment.farthest(self.camera.masks.size, applied) if applied else math.inf
        return distance > _STALE_PIXELS
