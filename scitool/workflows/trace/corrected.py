"""A capture as `trace` reads it: each snapshot with the corrections that `reconstruct` would give it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
from tqdm import tqdm

from scitool.camera.capture import Camera, Capture
from scitool.core.arrays import Floats
from scitool.core.overlap import read_ahead
from scitool.pipeline.settings import Settings
from scitool.pipeline.stretches import find_stretches, part_of, spans, stretch_at


class CorrectedCapture:
    """Making one calibrates the rig in each stretch of the capture, and gives the warnings about it."""

    def __init__(self, capture: Capture, settings: Settings, show_progress: bool = False) -> None:
        self.capture, self._show_progress = capture, show_progress
        self.stretches = find_stretches(capture, replace(settings, peak=1.0, noise=0.0))  # A trace needs neither.
        self.is_saturated = np.zeros(capture.raw.size, bool)  # In any snapshot that has been read through.
        self._camera_of = lru_cache(1)(lambda stretch: stretch.applied_to(capture.camera))

    def sample(self) -> Iterator[tuple[Floats, Floats]]:
        """Yield the measurement and the mask of a few snapshots that stand for the whole capture."""
        for number in self.capture.sample():
            yield self._camera_at(number).correct(self.capture.raw.read(number, number + 1)[0], number)[:2]

    def exposures(self, numbers: range) -> Iterator[tuple[Floats, Floats]]:
        """Yield the measurement and the mask of each of these snapshots."""
        images = read_ahead(self.capture.raw.span(numbers.start, numbers.stop).frames())
        bar = tqdm(numbers, unit="snapshot", leave=False, delay=1, disable=None if self._show_progress else True)
        for number, raw in zip(bar, images, strict=True):
            camera = self._camera_at(number)
            meas, mask, saturated = camera.correct(raw, number)
            if saturated and camera.saturation:
                self.is_saturated |= raw >= camera.saturation
            yield meas, mask

    def parts(self, numbers: range) -> Iterator[tuple[Capture, int, range]]:
        """Yield each stretch that has some of these snapshots: as a capture of its own, its start, and which it has."""
        for stretch, span in spans(self.stretches, len(self.capture)).items():
            if shared := range(max(span.start, numbers.start), min(span.stop, numbers.stop)):
                yield part_of(replace(self.capture, camera=self._camera_of(stretch)), span), span.start, shared

    def _camera_at(self, number: int) -> Camera:
        return self._camera_of(stretch_at(self.stretches, number))
