"""Deciding from the data which adjacent snapshots to solve together, and how much time lies between them.

A stack may hold unrelated shots, a cut, a dropped snapshot, or dead time that nothing states. A network can only lose
by looking across a large jump. So snapshots are joined only if their time averages are alike, after any shift that a
pan would give, and if the scene changes little between their exposures.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np

from scitool.camera import bayer
from scitool.camera.forward import still_image
from scitool.core.arrays import Array, as_floats
from scitool.methods.learned.dead_time import Change, changes_in, dead_times
from scitool.methods.learned.runs import Run
from scitool.methods.method import Snapshot
from scitool.methods.own_scale import Scale

# Two pictures must correlate by the first figure, and by the second over the square root of their pixels besides, since
# small ones are often alike by chance. Both were set on patches of the validation clips and of generated scenes.
_LEAST_LIKENESS, _CHANCE = 0.28, 7.0
_SURE_LIKENESS = 0.9
_MAX_RANGE_RATIO = 8  # As between a dark snapshot and a lit one.
# These are dead times in exposures. Under the first, an estimate counts as none. Past the second, joining moving
# scenes often costs more than it gains. Past the third, the networks have not been trained.
_LEAST_GAP, _MAX_MOVING_GAP, _MAX_GAP = 0.09, 0.28, 1.0
_LEAST_STEP, _STEP_OVER_MOTION = 0.02, 1.2  # Of the scene's range, and of its change in half an exposure.
_SHRINK = 2  # This also takes each Bayer cell's mean.
_DETAIL_SIGMAS = 1.0, 6.0  # In shrunk pixels. Finer detail is mostly the mask's trace, and coarser the lighting.
_MAX_PAN = 1 / 8  # Of each side.


def with_gaps_from_data(snapshots: Sequence[Snapshot], ranges: Sequence[Scale]) -> list[Snapshot]:
    """Return adjacent snapshots with a `gap` of None at each cut, and an estimated one where none is stated.

    `ranges` are those of their scenes.
    """
    if len(snapshots) == 1:
        return list(snapshots)
    scaled = Run.scaled(snapshots, ranges)[0].snapshots
    seen = dead_times(scaled, changes := changes_in(scaled))
    # A camera's dead time is the same throughout, so all the boundaries tell it.
    usual = float(np.median([each for each in seen if each <= _MAX_MOVING_GAP] or [0]))
    details = map(_detail, snapshots, ranges)
    joined = [snapshots[0]]
    boundaries = zip(snapshots[1:], seen, changes, pairwise(ranges), pairwise(details), strict=True)
    for later, own, change, pair, pictures in boundaries:
        count, (least, most) = len(later.mask), sorted(each.span for each in pair)
        stated = (later.gap or 0) / count
        jumps = own > (_LEAST_GAP if stated > _MAX_MOVING_GAP else _MAX_MOVING_GAP + stated) or _light_steps(change)
        is_cut = jumps or stated > _MAX_GAP or most > _MAX_RANGE_RATIO * least or not _are_alike(*pictures)
        joined.append(replace(later, gap=None if is_cut else count * (stated or (usual if usual > _LEAST_GAP else 0))))
    return joined


def _light_steps(change: Change) -> bool:
    """Tell whether the light jumps by enough that a network, which would smooth that over, loses by joining."""
    return abs(change.step) > max(_LEAST_STEP, _STEP_OVER_MOTION * max(change.within, 0) ** 0.5)


def _are_alike(first: Array, second: Array) -> bool:
    return likeness(first, second) >= min(_LEAST_LIKENESS + _CHANCE / first.size**0.5, _SURE_LIKENESS)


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
