"""How a measurement's error grows with its signal."""

from dataclasses import dataclass

import numpy as np

from scitool.camera import bayer
from scitool.camera.forward import still_image
from scitool.core.arrays import Array, Floats, as_floats


@dataclass(frozen=True)
class NoiseModel:
    """A measurement's error, whose variance is `floor + slope * signal`, as for read noise and shot noise."""

    floor: float
    slope: float = 0.0

    def in_units_of(self, unit: float) -> "NoiseModel":
        """Return the model for the measurement divided by `unit`."""
        return NoiseModel(self.floor / unit / unit, self.slope / unit)

    def deviations(self, reading: Array, expected: Array) -> Array:
        """Return how many standard deviations lie between two signals.

        By the square-root transform (Anscombe, 1948), so that it also holds for a few photons.
        """
        spreads = [
            np.sqrt(self.floor + self.slope * np.maximum(each, 0) + self.slope**2 / 4) for each in (reading, expected)
        ]
        return 2 * np.abs(reading - expected) / (spreads[0] + spreads[1] + 1e-12)

    def variance(self, meas: Floats, exposure: Floats, order: str | None, flat: Floats | None = None) -> Floats:
        """Return each pixel's variance, given `exposure = sum(M)`. With `flat`, the model is that of the raw image."""
        if order:
            planes = zip(bayer.split(meas, order), bayer.split(exposure, order), strict=True)
            signal = bayer.merge([_signal(*plane) for plane in planes], order)
        else:
            signal = _signal(meas, exposure)
        light = 1 if flat is None else flat
        with np.errstate(over="ignore"):  # An absurd scale shows later, as frames that are not finite.
            return as_floats((self.floor + self.slope * signal * light) / light**2)


def _signal(meas: Array, exposure: Array) -> Array:
    """Estimate the noiseless signal: half a pixel's own reading, and half what its neighbours suggest."""
    return np.maximum(meas + exposure * still_image(as_floats(meas), as_floats(exposure)), 0) / 2
