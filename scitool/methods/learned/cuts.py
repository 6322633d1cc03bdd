"""Telling from the data whether two adjacent snapshots show the same scene.

A stack may hold unrelated shots, or a cut. The network has been trained on those, but it can only lose by looking
across one. So snapshots are joined only if their time averages are alike, after any shift that a pan would give.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from scitool.camera.forward import still_image
from scitool.core.arrays import Array, as_floats
from scitool.methods.method import Snapshot
from scitool.methods.own_scale import Scale

_LEAST_LIKENESS = 0.5  # This is a correlation.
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
        if not (is_near and likeness(details[number - 1], details[number]) >= _LEAST_LIKENESS):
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
    """Return the structure of the snapshot's time average, with its local contrast evened out in part."""
    exposure = snapshot.mask.sum(0)
    meas = as_floats((snapshot.meas - own.black * exposure) / own.span)
    size = [max(side // _SHRINK, 1) for side in meas.shape[::-1]]
    if snapshot.bayer:
        still = np.mean(
            [
                still_image(*(as_floats(each[row::2, column::2][: size[1], : size[0]]) for each in (meas, exposure)))
                for row in (0, 1)
                for column in (0, 1)
            ],
            0,
        )
    else:
        still = cv2.resize(still_image(meas, exposure), size, interpolation=cv2.INTER_AREA)
    fine, coarse = (cv2.GaussianBlur(still, (0, 0), sigma) for sigma in _DETAIL_SIGMAS)
    return as_floats(fine - coarse)
