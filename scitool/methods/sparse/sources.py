"""Finding sources by FISTA (Beck and Teboulle, 2009): min |y - sum(M (G * s))|^2 / 2 + sum(penalty * s), s >= 0."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from scitool.camera.forward import expose
from scitool.core.arrays import Array, Floats, as_floats

_POWER_STEPS = 4


@dataclass(frozen=True)
class Problem:
    """This is the L1-penalised problem of one snapshot.

    `excess` is y, which is what the measurement holds beyond the background. G is a Gaussian of sum 1 and this `sigma`,
    in pixels.
    """

    excess: Floats
    mask: Floats
    sigma: float

    @cached_property
    def _taps(self) -> Array:
        return cv2.getGaussianKernel(2 * math.ceil(3 * self.sigma) + 1, self.sigma, cv2.CV_32F)

    @cached_property
    def _weights(self) -> Floats:
        """Return weights that even out the pixels, and bring the largest curvature to just under 1."""
        energy = expose(self.mask, self.mask)
        weights, wave = 1 / (energy + 0.25 * energy.mean() + 1e-9), np.ones_like(self.mask)
        for _ in range(_POWER_STEPS):
            wave /= wave.max() + 1e-12
            wave = self.spots(as_floats(self.mask * (weights * expose(self.spots(wave), self.mask))))
        return as_floats(weights / (wave.max() + 1e-12))

    def spots(self, sources: Floats, out: Floats | None = None) -> Floats:
        """Blur each frame's sources by the Gaussian, which is also its own adjoint."""
        out = np.empty_like(sources) if out is None else out
        for source, target in zip(sources, out, strict=True):
            cv2.sepFilter2D(source, -1, self._taps, self._taps, target, borderType=cv2.BORDER_CONSTANT)
        return out

    def penalty_for(self, noise: float) -> float:
        """Return the standard deviation of the gradient that noise alone puts on a source."""
        spread = float(np.mean(np.square(self.mask * self._weights)))
        return noise * spread**0.5 * float(np.square(self._taps).sum())

    def solve(self, start: Floats, penalty: Floats | float, steps: int) -> Floats:
        """Return the sources after this many FISTA steps from `start`."""
        sources, ahead = start.copy(), start.copy()
        seen, update = np.empty_like(start), np.empty_like(start)
        for step in range(steps):
            residual = (self.excess - expose(self.spots(ahead, seen), self.mask)) * self._weights
            self.spots(np.multiply(self.mask, residual, out=seen), update)
            update += ahead
            update -= penalty
            np.maximum(update, 0, out=update)
            momentum = step / (step + 3)
            cv2.addWeighted(_flat(update), 1 + momentum, _flat(sources), -momentum, 0, _flat(ahead))
            sources, update = update, sources
        return sources


def _flat(frames: Floats) -> Floats:
    return frames.reshape(-1, frames.shape[-1])
