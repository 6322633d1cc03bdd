"""Telling from the data whether two adjacent snapshots show the same scene.

A stack may hold unrelated shots, or a cut. The network has been trained on those, but it can only lose by looking
across one. So snapshots are joined only if their time averages are alike, after any shift that a pan would give.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from scitool.camera import bayer
from scitool.camera.forward import still_image
from scitool.core.arrays import Array, as_floats
from scitool.methods.method import Snapshot
from scitool.methods.own_scale import Scale

# Two pictures must correlate by the first figure, and by the second over the square root of their pixels besides, since
# small ones are often alike by chance. Both were set on patches of the validation clips and of generated scenes.
_LEAST_LIKENESS, _CHANCE = 0.28, 7.0
_SURE_LIKENESS = 0.9
_MAX_RANGE_RATIO = 8  # As between a dark snapshot and a lit one.
_MAX_GAP = 1.0  # In exposures. The networks have learned to bridge one dropped snapshot, and no more.
_SHRINK = 2  # This also takes each Bayer cell's mean.
_DETAIL_SIGMAS = 1.0, 6.0  # In shrunk pixels. Finer detail is mostly the mask's trace, and coarser the lighting.
_MAX_PAN = 1 / 8  # Of each side.


def continuous_parts(snapshots: Sequence[Snapshot], ranges: Sequence[Scale]) -> Iterator[slice]:
    """Yield the stretches of adjacent snapshots that have no cut in them. `ranges` are those of their scenes."""
    details = [_detail(*pair) for pair in zip(snapshots, ranges, strict=True)] if len(snapshots) > 1 else []
    start = 0
    for number in range(1, len(snapshots)):
        spans, later = sorted(each.span for each in ranges[number - 1 : number + 1]), snapshots[number]
        is_near = spans[1] <= _MAX_RANGE_RATIO * spans[0] and (later.gap or 0) <= _MAX_GAP * len(later.mask)
        least = min(_LEAST_LIKENESS + _CHANCE / details[number].size ** 0.5, _SURE_LIKENESS)
        if not (is_near and likeness(details[number - 1], details[number]) >= least):
            yield slice(start, number)
            start = number
    yield slice(start, len(snapshots))


def likeness(first: Array, second: Array) -> float:
    """Return the correlation of two pictures at the shift that fits best."""
    top, left = (int(_MAX_PAN * side) for side in first.shape)
    middle = second[top : len(second) - top, left : second.shape[1] - left]
    if not (first.any() and middle.any()):
        return 0.0
    return float(cv2.matchTemplate(first, middle, cv2.TM_CCOEFF_NORMED).max())


def _detail(snapshot: Snapshot, own: Scale) -> Array:
    """Return the structure of the snapshot's time average, at half the size."""
    exposure = snapshot.mask.sum(0)
    meas = as_floats((snapshot.meas - own.black * exposure) / own.span)
    still = np.empty_like(meas)
    for site in bayer.sites(snapshot.bayer) if snapshot.bayer else [np.s_[:, :]]:
        still[site] = still_image(as_floats(meas[site]), as_floats(exposure[site]))
    height, width = (side // _SHRINK for side in still.shape)
    small = cv2.resize(still[: _SHRINK * height, : _SHRINK * width], (width, height), interpolation=cv2.INTER_AREA)
    fine, coarse = (cv2.GaussianBlur(small, (0, 0), sigma) for sigma in _DETAIL_SIGMAS)
    return as_floats(fine - coarse)
