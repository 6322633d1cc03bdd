"""Traces of a capture's regions, with what a user must know about them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from scitool.analysis.region_fit import least_pixels
from scitool.analysis.traces import Traces, trace
from scitool.calibration.gains import gains_of_exposure, removable
from scitool.camera.capture import Capture
from scitool.camera.regions import Region
from scitool.core.arrays import Floats
from scitool.core.errors import ScitoolError, first_few, warn
from scitool.core.overlap import read_ahead
from scitool.pipeline.preparation import PreparedCapture

_NAMES_LISTED = 8
_PIXELS_FOR_RANK = 9973


class Exposures:
    """This reads each snapshot's corrected measurement and mask in turn, and notes which pixels were ever saturated."""

    def __init__(self, capture: Capture, numbers: range, show_progress: bool) -> None:
        self._capture, self._numbers, self._show_progress = capture, numbers, show_progress
        self.is_saturated = np.zeros(capture.raw.size, bool)

    def __iter__(self) -> Iterator[tuple[Floats, Floats]]:
        camera, numbers = self._capture.camera, self._numbers
        images = read_ahead(self._capture.raw.span(numbers.start, numbers.stop).frames())
        bar = tqdm(numbers, unit="snapshot", leave=False, delay=1, disable=None if self._show_progress else True)
        for number, raw in zip(bar, images, strict=True):
            meas, mask, saturated = camera.correct(raw, number)
            if saturated and camera.saturation:
                self.is_saturated |= raw >= camera.saturation
            yield meas, mask


def measure(
    prepared: PreparedCapture, regions: list[Region], numbers: range, deflicker: bool, show_progress: bool = False
) -> Traces:
    """Return the regions' traces over these snapshots, and warn of each kind of region that cannot be trusted."""
    capture, camera = prepared.capture, prepared.capture.camera
    exposures = Exposures(capture, numbers, show_progress)
    gains: list[Floats] = []

    def noting_gains() -> Iterator[tuple[Floats, Floats]]:
        for meas, mask in exposures:
            if deflicker:
                gains.append(removable(gains_of_exposure(meas, mask, camera)))
            yield meas, mask

    traces = trace(capture, regions, noting_gains(), numbers)
    if deflicker:
        divisors = np.concatenate(gains)[:, None]
        traces = replace(traces, values=traces.values / divisors, errors=traces.errors / divisors)
    unknown, frames = np.isnan(traces.values), camera.masks.frames
    too_small = (
        f"too small for {frames} unknown values: that takes {least_pixels(frames)} usable pixels with unlike patterns."
    )
    if unknown.all():
        check_patterns(camera.masks.of(0))
        raise ScitoolError(f"{listed(regions, unknown.all(0))} {too_small} Draw larger regions.")
    if unknown.any():
        warn(f"{listed(regions, unknown.any(0))} {too_small} Those values are left empty.")
    if traces.is_restless.any():
        warn(
            f"{listed(regions, traces.is_restless)} not still: the content moves, or does not brighten as one. The "
            "values are still the whole region's means, with wider errors."
        )
    if any(clipped := [exposures.is_saturated.ravel()[each.pixels].any() for each in regions]):
        warn(f"{listed(regions, clipped)} saturated in places, so the brightest values are too low. Use less light.")
    return traces


def check_patterns(mask: Floats) -> None:
    """Refuse a mask whose patterns are not independent."""
    patterns = mask.reshape(len(mask), -1)[:, :: 1 + mask[0].size // _PIXELS_FOR_RANK]
    if (rank := np.linalg.matrix_rank(patterns)) < len(mask):
        raise ScitoolError(
            f"Only {rank} of the mask's {len(mask)} patterns are independent, so no region's values can be told apart "
            "without a prior. Reconstruct the frames and average those, or film with other patterns."
        )


def listed(regions: list[Region], marks: Any) -> str:
    """Return the start of a sentence about the marked regions, such as "Regions 1, 2 are"."""
    names = [each.name for each, is_marked in zip(regions, marks, strict=True) if is_marked]
    return f"Region {names[0]} is" if len(names) == 1 else f"Regions {first_few(names, _NAMES_LISTED)} are"
