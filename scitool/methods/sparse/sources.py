"""Finding sources by FISTA (Beck and Teboulle, 2009): min |y - sum(M (G * s))|^2 / 2 + sum(price * s), for s >= 0."""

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
    """`excess` is what the measurement holds beyond the background. G is a Gaussian of sum 1 and this `sigma`."""

    excess: Floats
    mask: Floats
    sigma: float

    @cached_property
    def _taps(self) -> Array:
        return cv2.getGaussianKernel(2 * math.ceil(3 * self.sigma) + 1, self.sigma, cv2.CV_32F)

    @cached_property
    def _weights(self) -> Floats:
        """They even out the pixels, and bring the largest curvature to just under 1, by power iteration."""
        energy = expose(self.mask, self.mask)
        weights, wave = 1 / (energy + 0.25 * energy.mean() + 1e-9), np.ones_like(self.mask)
        for _ in range(_POWER_STEPS):
            wave /= wave.max() + 1e-12
            wave = self.spots(as_floats(self.mask * (weights * expose(self.spots(wave), self.mask))))
        return as_floats(weights / (wave.max() + 1e-12))

    def spots(self, sources: Floats, out: Floats | None = None) -> Floats:
        out = np.empty_like(sources) if out is None else out
        for source, target in zip(sources, out, strict=True):
            cv2.sepFilter2D(source, -1, self._taps, self._taps, target, borderType=cv2.BORDER_CONSTANT)
        return out

    def price_for(self, noise: float) -> float:
        """The standard deviation of the pull that noise alone has on a source."""
        spread = float(np.mean(np.square(self.mask * self._weights)))
        return noise * spread**0.5 * float(np.square(self._taps).sum())

    def solve(self, start: Floats, price: Floats | float, steps: int) -> Floats:
        sources, ahead = start.copy(), start.copy()
        seen, pull = np.empty_like(start), np.empty_like(start)
        for step in range(steps):
            residual = (self.excess - expose(self.spots(ahead, seen), self.mask)) * self._weights
            self.spots(np.multiply(self.mask, residual, out=seen), pull)
            pull += ahead
            pull -= price
            np.maximum(pull, 0, out=pull)
            momentum = step / (step + 3)
            cv2.addWeighted(_flat(pull), 1 + momentum, _flat(sources), -momentum, 0, _flat(ahead))
            sources, pull = pull, sources
        return sources


def _flat(frames: Floats) -> Floats:
    return frames.reshape(-1, frames.shape[-1])
