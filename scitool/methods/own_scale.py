"""Bringing a snapshot to a range of about 0 to 1 by its own content, whatever white it was said to have."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from scitool.camera import bayer
from scitool.camera.forward import still_image
from scitool.core.arrays import Array, Floats, as_floats
from scitool.methods.method import Snapshot

_LEVEL_BLOCK, _CHANGE_BLOCK = 4, 8
_FLASH_OVER_CHANGE = 4  # One bright frame in eight leaves about a quarter of its height unexplained by a still scene.
_LEAST_SPAN = 1e-3  # Of the level. Rounding errors on a blank scene are not to be blown up.


@dataclass(frozen=True)
class Scale:
    """A scene's range is given by its black and its span, so that frames = black + span * scaled frames."""

    black: float
    span: float

    def applied_to(self, snapshot: Snapshot) -> Snapshot:
        """Return the snapshot of the scene with this range brought to 0 to 1."""
        meas = (snapshot.meas - self.black * snapshot.mask.sum(0)) / self.span
        variance = None if snapshot.variance is None else as_floats(snapshot.variance / self.span / self.span)
        return replace(snapshot, meas=as_floats(meas), noise=snapshot.noise / self.span, variance=variance)

    def undone(self, frames: Floats) -> Floats:
        """Bring scaled frames back to the scene's range, in place, and return them."""
        frames *= np.float32(self.span)
        frames += np.float32(self.black)
        return frames


def own_scale(snapshot: Snapshot) -> Scale:
    """Return the range from the darkest to the brightest part of the time average, or more for brief light."""
    images = snapshot.meas, snapshot.mask.sum(0), np.einsum("bhw,bhw->hw", snapshot.mask, snapshot.mask)
    planes = zip(*(bayer.split(each, snapshot.bayer) if snapshot.bayer else [each] for each in images), strict=True)
    levels, change = [], 0.0
    for meas, exposure, energy in planes:
        levels.append(block_ratios(meas, exposure, _LEVEL_BLOCK))
        unexplained = meas - exposure * still_image(as_floats(meas), as_floats(exposure))
        change = max(change, float(block_ratios(unexplained**2, energy, _CHANGE_BLOCK).max(initial=0)) ** 0.5)
    lit = np.concatenate(levels)
    if not lit.size:
        return Scale(0.0, 1.0)
    black, white = float(lit.min()), float(lit.max())
    return Scale(black, max(white - black, _FLASH_OVER_CHANGE * change, _LEAST_SPAN * abs(black)) or 1.0)


def block_ratios(signal: Array, weight: Array, block: int) -> Array:
    """Return sum(signal) / sum(weight) for each block that gets enough light to tell."""
    size = max(signal.shape[1] // block, 1), max(signal.shape[0] // block, 1)
    signal, weight = (cv2.resize(as_floats(each), size, interpolation=cv2.INTER_AREA) for each in (signal, weight))
    lit = weight > 0.4 * weight.mean()
    return signal[lit] / weight[lit]
