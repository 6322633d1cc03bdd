"""What is left of a measurement once a smooth, still scene has been put through the mask, and what explains that.

With L = sum(gain * M), the scene is the local mean of the measurement over that of L. A fault of the rig changes L by
a known image times an unknown number, so least squares finds the numbers. Texture and motion are independent of the
mask and only add noise, for which their surroundings count less.
"""

from collections.abc import Iterable

import cv2
import numpy as np

from scitool.calibration.mask_fit import local_mean
from scitool.calibration.sample import View
from scitool.camera.capture import Camera
from scitool.core.arrays import Array, Floats, as_floats

_WEAK_MIX, _WEAK_MIX_IF_SHARP = 0.5, 0.02  # Of the mean strength. Independent patterns have no mix as weak.
_LEAST_MISFIT = 1e-3  # Of the root mean square of the measurement. A noiseless blank must not outweigh all else.


class StillFit:
    """This is the fit of a smooth, still scene to one view, under given gains."""

    def __init__(self, view: View, gains: Array, camera: Camera) -> None:
        self._camera, self._kept = camera, as_floats(view.kept)
        self.light = as_floats(np.einsum("b,bhw->hw", as_floats(gains), view.mask))
        mean_light = self._mean(self.light)
        lit = mean_light > 0.3 * mean_light.mean()
        self._share = as_floats(self.light / np.where(lit, mean_light, np.inf))
        self._scene = as_floats(self._mean(view.meas) / np.where(lit, mean_light, np.inf))
        usable = self._kept * lit
        self.residual = (view.meas - self._scene * self.light) * usable
        misfit = cv2.blur(self.residual**2, (9, 9))
        least = 0.1 * np.median(misfit[::3, ::3]) + _LEAST_MISFIT**2 * np.square(view.meas).mean() + 1e-20
        self.root_weights = as_floats(usable / np.sqrt(misfit + least))
        self.loss = float(np.mean(np.log(misfit + least)))

    def _mean(self, image: Floats) -> Floats:
        return local_mean(image * self._kept, self._camera)

    def of_offset(self) -> Floats:
        """Return how the residual changes with a constant in the measurement."""
        return as_floats(1 - self._share * self._mean(np.ones_like(self.light)))

    def of_light(self, change: Floats) -> Floats:
        """Return how the residual changes when an image is added to L."""
        return as_floats(self._scene * (change - self._share * self._mean(change)))

    def weighted(self, terms: Iterable[Floats]) -> Floats:
        """Stack the terms and then the residual, weighted for least squares."""
        return as_floats(np.stack([*terms, self.residual]) * self.root_weights)


def products(rows: Floats) -> Array:
    """Return the inner product of each image with each, in blocks too small to wake BLAS's threads."""
    blocks = rows.reshape(len(rows), rows.shape[1], -1).swapaxes(0, 1)
    return (blocks @ blocks.swapaxes(1, 2)).sum(0, dtype=np.float64)


def with_even_gains(sums: Array, gains: Array, is_sharp: bool = False) -> Array:
    """Add a pull towards 1, on the mixes of gains that hardly show, to `products` that end with the patterns.

    A blurred mask that moves looks much the same in neighbouring frames, whose gains would otherwise swing in turn.
    A mask that `is_sharp` is known well enough to tell even weak mixes.
    """
    own = slice(-1 - len(gains), -1)
    strengths, mixes = np.linalg.eigh(sums[own, own])
    pull = (
        mixes * np.maximum((_WEAK_MIX_IF_SHARP if is_sharp else _WEAK_MIX) * strengths.mean() - strengths, 0) @ mixes.T
    )
    pulled = sums.copy()
    pulled[own, own] += pull
    # The gains' common factor never shows. A pull along it would dim a flash, and so upset the frames beside it.
    pulled[own, -1] -= pull @ (gains - gains @ gains / gains.sum())
    return pulled


def least_squares(sums: Array) -> Array:
    """Solve for the terms' factors from their `products`. A slight ridge settles what the data cannot tell."""
    normal = sums[:-1, :-1]
    return np.linalg.solve(normal + np.diag(1e-4 * normal.diagonal() + 1e-12), sums[:-1, -1])
