"""Estimating the dead time between two snapshots from their measurements, for captures that do not state it.

A measurement gives, at a coarse scale and by a linear fit, the scene's mean and its trend during the exposure. Those
tell how much the scene changes in half an exposure, both within a snapshot and from the late half of one to the early
half of the next. With no dead time the two changes are equally large, however the scene moves. Dead time enlarges the
second. No prior is involved, which matters because any prior shrinks the motion within a snapshot.

A fine texture, such as painted speckle, shows nothing at a coarse scale. There, the difference between two snapshots
says where the scene rises and falls, and the measurements say what share of that happened while the shutter was open.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from scitool.camera import bayer
from scitool.camera.forward import still_image
from scitool.core.arrays import Array, Floats, as_floats
from scitool.methods.method import Snapshot

_BLOCK = 4
_SIGMA = 1.0  # In blocks.
_DEVIATIONS = 3  # A change counts only beyond this many standard errors.
_CLEAR = 10  # With a change of this many, the coarse scale is enough.
_CLEAR_STEP = 4  # Standard errors.
_TEXTURE_DEVIATIONS = 1
_LEAST_CHANGE = 0.15  # Of the detail's variance. A smaller change, as in a vibration, can mislead no network.
_AROUND = as_floats([[0.5, 1, 0.5], [1, 0, 1], [0.5, 1, 0.5]])


class Trend(NamedTuple):
    """A snapshot's scene at a coarse scale. Each is (2, blocks): two estimates whose errors are independent."""

    mean: Array
    rise: Array  # Over the whole exposure.


class Change(NamedTuple):
    """The mean squares of the scene's change in half an exposure, and their standard error."""

    within: float
    across: float
    error: float
    step: float  # The jump in the whole picture's light at the boundary, or 0 where chance could explain it.

    def dead_time(self) -> float:
        """Return the dead time in exposures. It is drawn towards 0 where the scene changes too little to tell."""
        floor = _DEVIATIONS * self.error + 1e-30
        return (((max(self.across, 0) + floor) / (max(self.within, 0) + floor)) ** 0.5 - 1) / 2


def changes_in(snapshots: Sequence[Snapshot]) -> list[Change]:
    """Return the change at each boundary of adjacent snapshots."""
    return [change_between(*pair) for pair in pairwise(map(trend_of, snapshots))]


def dead_times(snapshots: Sequence[Snapshot], changes: Sequence[Change]) -> list[float]:
    """Return the dead time at each boundary of adjacent snapshots, in exposures. It is near 0 if nothing moves."""
    return [
        change.dead_time() if change.within > _CLEAR * change.error else max(change.dead_time(), _from_texture(*pair))
        for change, pair in zip(changes, pairwise(snapshots), strict=True)
    ]


def trend_of(snapshot: Snapshot) -> Trend:
    """Fit `meas = mean * sum(M) + rise * sum(t * M)` around each block, where t runs from -1/2 to 1/2."""
    return Trend(*np.concatenate([_fit(*plane) for plane in _planes(snapshot)], -1))


def _planes(snapshot: Snapshot) -> list[list[Floats]]:
    """Return the measurement, sum(M) and sum(t * M) for each colour."""
    count = len(snapshot.mask)
    times = as_floats((np.arange(count) + 0.5) / count - 0.5)
    images = snapshot.meas, snapshot.mask.sum(0), np.einsum("b,bhw->hw", times, snapshot.mask)
    planes = zip(*(bayer.split(each, snapshot.bayer) if snapshot.bayer else [each] for each in images), strict=True)
    return [[as_floats(each) for each in plane] for plane in planes]


def _fit(meas: Floats, exposure: Floats, timing: Floats) -> Array:
    still, offset = still_image(meas, exposure), still_image(timing, exposure)
    unexplained, regressor = meas - exposure * still, timing - exposure * offset
    size = [max(side // _BLOCK, 1) for side in meas.shape[::-1]]
    images = np.ones_like(still), still, offset, regressor * unexplained, regressor * regressor
    sums = np.stack([cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in images], -1)
    squares = np.indices(sums.shape[:2]).sum(0)[..., None] % 2  # The two colours of a chequerboard.
    halves = (cv2.GaussianBlur(as_floats(sums * (squares == each)), (0, 0), _SIGMA).reshape(-1, 5) for each in (0, 1))
    weight, still, offset, product, square = np.stack(list(halves)).transpose(2, 0, 1)
    rise = product / (square + 0.01 * square.mean() + 1e-12)
    return np.stack([(still - rise * offset) / (weight + 1e-12), rise])


def change_between(earlier: Trend, later: Trend) -> Change:
    """Measure the change within two adjacent snapshots, and across their boundary."""
    within = np.concatenate([earlier.rise, later.rise], 1) / 2
    across = later.mean - earlier.mean - (earlier.rise + later.rise) / 4
    independent = max(across.shape[1] / (4 * np.pi * _SIGMA**2), 1)
    error = np.square(within[0] - within[1]).mean() / 2 / independent**0.5
    jumps = (across - (earlier.rise + later.rise) / 4).mean(0)
    step = float(jumps.mean()) * (abs(jumps.mean()) > _CLEAR_STEP * jumps.std() / independent**0.5)
    # A product of two independent estimates has no part of their noise, as a square would.
    return Change(float(within.prod(0).mean()), float(across.prod(0).mean()), float(error), float(step))


def _from_texture(earlier: Snapshot, later: Snapshot) -> float:
    """Return the least dead time that the finest detail shows, in exposures."""
    sums = np.sum([_texture_sums(*pair) for pair in zip(_planes(earlier), _planes(later), strict=True)], 0)
    seen, whole, variance, changed, shared, own = sums
    if whole <= 0 or changed <= _LEAST_CHANGE * own:
        return 0.0
    # Detail that moves a good part of its own size does not change along a straight line, which lowers the share.
    expected = max((1 + shared / own) / 2, 0.3) ** (1 / 3)
    return float(expected / max((seen + _TEXTURE_DEVIATIONS * variance**0.5) / whole, 0.1) - 1)


def _texture_sums(earlier: list[Floats], later: list[Floats]) -> Array:
    """Return the sums that fit the rise within both snapshots as a share of the difference between them.

    Each pixel's difference is predicted from its neighbours alone, so that its own noise and mask do not bias the fit.
    """
    stills, unexplained, regressors, brightness = [], [], [], []
    for meas, exposure, timing in (earlier, later):
        # All lit neighbours count alike. Weights by exposure would look like motion under a mask that is moved.
        is_lit = as_floats(exposure > 0.2 * exposure.mean())
        per_light, neighbours = is_lit / np.maximum(exposure, 1e-6), cv2.filter2D(is_lit, -1, _AROUND) + 1e-6
        brightness.append(meas * per_light)
        stills.append(cv2.filter2D(brightness[-1], -1, _AROUND) / neighbours)
        unexplained.append(is_lit * (meas - exposure * stills[-1]))
        regressors.append(is_lit * (timing - exposure * cv2.filter2D(timing * per_light, -1, _AROUND) / neighbours))
    guide = (stills[1] - stills[0]) * (brightness[0] != 0) * (brightness[1] != 0)
    terms = guide * (regressors[0] * unexplained[0] + regressors[1] * unexplained[1])
    changed = guide * (brightness[1] - brightness[0])
    whole = changed * (regressors[0] ** 2 + regressors[1] ** 2)
    first, second = (each - cv2.blur(each, (7, 7)) for each in stills)
    return np.sum([terms, whole, terms**2, changed, first * second, (first**2 + second**2) / 2], (1, 2), float)
