"""Traces of a capture's regions, with what a user must know about them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from scitool.analysis.region_fit import least_pixels
from scitool.analysis.traces import Traces, trace
from scitool.calibration.gains import gains_of_exposure, removable
from scitool.camera.regions import Region
from scitool.core.arrays import Floats
from scitool.core.errors import ScitoolError, first_few, warn
from scitool.workflows.trace.corrected import CorrectedCapture

_NAMES_LISTED = 8
_PIXELS_FOR_RANK = 9973


def measure(corrected: CorrectedCapture, regions: list[Region], numbers: range, deflicker: bool) -> Traces:
    """Return the regions' traces over these snapshots, and warn of each kind of region that cannot be trusted."""
    camera = corrected.capture.camera
    gains: list[Floats] = []

    def exposures(numbers: range) -> Iterator[tuple[Floats, Floats]]:
        for meas, mask in corrected.exposures(numbers):
            if deflicker:
                gains.append(removable(gains_of_exposure(meas, mask, camera)))
            yield meas, mask

    parts = [
        trace(part, regions, exposures(own), range(own.start - start, own.stop - start))
        for part, start, own in corrected.parts(numbers)
    ]
    traces = Traces(
        np.concatenate([each.values for each in parts]),
        np.concatenate([each.errors for each in parts]),
        np.any([each.is_restless for each in parts], 0),
    )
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
    if any(clipped := saturated(regions, corrected)):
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


def saturated(regions: list[Region], corrected: CorrectedCapture) -> list[bool]:
    """Mark each region that has a saturated pixel in any snapshot read so far."""
    return [bool(corrected.is_saturated.ravel()[each.pixels].any()) for each in regions]
