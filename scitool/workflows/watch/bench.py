"""Solving snapshots as they come. Nothing can be seen ahead, so the rig and the levels come from the latest few."""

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
from scitool.methods.method import MethodSettings
from scitool.pipeline.preparation import CaptureOptions, Examined, Preparation, examine, with_pipeline
from scitool.pipeline.stream import Solved

_RECENT = 4
_LEVELS_EVERY = 32  # Snapshots.
_STALE_PIXELS = 0.25
_EXAMINING_SHARE = 0.4  # Of the time, at most.


def capture_of(images: list[Floats], number: int, camera: Camera, label: str = "the newest snapshots") -> Capture:
    """These snapshots as a capture of their own. The last has this `number`."""
    return Capture(Stack.of(np.stack(images), label), _advanced(camera, number - len(images) + 1))


def _advanced(camera: Camera, snapshots: int) -> Camera:
    masks = camera.masks
    return replace(camera, masks=replace(masks, first=(masks.first + snapshots * masks.frames) % len(masks.patterns)))


class Bench:
    """`camera` is the rig as it was calibrated."""

    def __init__(
        self, camera: Camera, settings: MethodSettings, options: CaptureOptions, notify: Callable[[str], None]
    ) -> None:
        self.camera, self.settings, self.method = camera, settings, settings.build()
        self._options, self._notify = options, notify
        self._recent: deque[Floats] = deque(maxlen=_RECENT if camera.masks.is_fixed else 1)
        self._is_set_up, self._count, self._examine_after = False, 0, 0.0
        self._is_provisional = False  # Examined by one snapshot since the mask last moved.
        self._corrections: list[str] | None = None
        self.last_change: int | None = None  # The snapshot from which today's corrections hold, if there were others.
        self._examined: Examined
        self.preparation: Preparation
        self.seen: Alignment | None = None  # Where the gauges last found the mask.

    def solve(self, number: int, raw: Floats, in_turn: bool = True) -> Solved:
        """One that is not `in_turn` is only a look ahead, and changes no estimate."""
        if not self._is_set_up:
            self._examine([raw], number)
            self._set_levels([raw], number)
            self._is_set_up = True
        if in_turn:
            self._recent.append(raw)
            self._count += 1
            self._keep_up(number)
        return next(self.preparation.pipeline.run(self.method, [(number, raw)]))

    def _keep_up(self, number: int) -> None:
        has_rested = time.monotonic() >= self._examine_after
        if has_rested and self._has_moved():
            self._keep_only_newest(number)
        elif self._count == _RECENT or (has_rested and self._is_provisional and len(self._recent) == _RECENT):
            self._is_provisional = False
            self._examine(list(self._recent), number)
            if self._examined.rig and self._examined.rig.drift_px:
                self._keep_only_newest(number)
        elif self._count > 1 and self._count % _LEVELS_EVERY:
            return
        self._set_levels(list(self._recent), number)

    def _keep_only_newest(self, number: int) -> None:
        """The others saw the mask somewhere else."""
        self._recent = deque([self._recent[-1]], self._recent.maxlen)
        self._is_provisional = True
        self._examine(list(self._recent), number)

    def _examine(self, images: list[Floats], number: int) -> None:
        started = time.monotonic()
        with warnings.catch_warnings(record=True, action="always") as caught:
            self._examined = examine(capture_of(images, number, self.camera), self._options)
        if not (self._examined.rig and self._examined.rig.drift_px):  # At the bench, the mask is meant to move.
            for each in caught:
                self._notify(str(each.message))
        corrections = self._examined.rig.describe() if self._examined.rig else []
        if self._corrections not in (None, corrections):
            self.last_change = number
        self._corrections = corrections
        # Its camera counts from the first of those snapshots.
        self._corrected = _advanced(self._examined.capture.camera, len(images) - 1 - number)
        self._examine_after = started + (time.monotonic() - started) / _EXAMINING_SHARE

    def _set_levels(self, images: list[Floats], number: int) -> None:
        examined = replace(self._examined, capture=capture_of(images, number, self._corrected))
        prepared = with_pipeline(examined, self._options, self.settings.models_noise)
        self.preparation = replace(prepared, pipeline=replace(prepared.pipeline, camera=self._corrected))

    def _has_moved(self) -> bool:
        if self._options.scrutiny == "check" or not self.seen:
            return False
        applied = self._examined.rig.alignment if self._examined.rig else None
        return (self.seen.farthest(self.camera.masks.size, applied) if applied else math.inf) > _STALE_PIXELS
