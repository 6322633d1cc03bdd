"""A simulated rig: what its sensor reports for a scene, and for the uniform light of a calibration."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from scitool.camera.capture import Camera
from scitool.camera.coding import Masks
from scitool.camera.profile import Sensor
from scitool.camera.sensor import noise_model, read_out, saturation_level, usable_range
from scitool.camera.stack import Stack
from scitool.core.arrays import Array, Floats, as_floats
from scitool.simulation.recording import exposures

USUAL_LEVEL = 0.9  # The share of a sensor's range that a scene fills.
_CALIBRATION_LEVEL = 0.8
_SCENE, _PATTERNS, _DARK, _ALL_ON = range(4)


def vignette(size: tuple[int, int], loss: float) -> Floats:
    """Return light that falls off by the share `loss` from the middle to the corners."""
    y, x = (np.arange(side) - (side - 1) / 2 for side in size)
    squared = y[:, None] ** 2 + x**2
    return as_floats(1 - loss * squared / squared.max())


@dataclass(frozen=True)
class SimulatedRig:
    """A simulated rig is a modulator and a sensor, with seeded noise."""

    masks: Masks
    sensor: Sensor
    seed: int
    noise: float = 0.0  # Gaussian, in the measurement's units, beside the sensor's own.
    flat: Floats | None = None
    dark: Floats | None = None
    white: float | None = None  # The scene's white in the sensor's units, if it is known.
    photon: float | None = None  # One photon's signal, for the shot noise of a sensor that has no gain of its own.

    def exposed(self, white: float, brightest: float, level: float, photons: float | None) -> tuple[Self, float]:
        """Return the rig as it is set for a scene, and the factor from the scene's units to the sensor's.

        `white` gives an open pixel `photons` in one frame. Without those, `brightest` fills `level` of the range.
        """
        if photons and self.sensor.gain:
            factor = photons * self.sensor.gain / white
            return replace(self, white=factor * white), factor
        factor = self.exposure_factor(brightest, level)
        return replace(self, white=factor * white, photon=factor * white / photons if photons else None), factor

    def exposure_factor(self, brightest: float, level: float) -> float:
        """Return the factor with which `brightest`, through the most open pixel, fills `level` of the range."""
        span = usable_range(self.sensor)
        if span is None:
            return 1.0
        snapshots = range(self.masks.period)
        most_open = max(float(self.lit(self.masks.of(each).sum(0)).max()) for each in snapshots)
        return level * span / (brightest * most_open)

    def capture(self, truth: Stack) -> Stack:
        """Return the raw images that the sensor reports for these frames."""
        light = exposures(truth, self.masks, self.sensor.order)

        def fetch(start: int, stop: int) -> Array:
            return np.stack([self._read(each, _SCENE, n) for n, each in enumerate(light.read(start, stop), start)])

        return replace(light, fetch=fetch)

    def camera(self) -> Camera:
        """Return the rig as a perfect calibration would describe it."""
        dark = self.sensor.black_level if self.dark is None else self.dark
        camera = Camera(
            masks=self.masks,
            bayer=self.sensor.order,
            dark=dark,
            saturation=saturation_level(self.sensor),
            noise=noise_model(self.sensor),
        )
        return camera if self.flat is None else camera.with_flat(self.flat, "The flat field")

    def calibration(self, repeats: int) -> dict[str, Stack]:
        """Return the captures of a calibration: each pattern `repeats` times, no light, and every mirror on."""
        size = self.masks.size
        light = _CALIBRATION_LEVEL * (usable_range(self.sensor) or 255) / self.lit(np.ones(size, np.float32)).max()

        def stack(patterns: Floats, stream: int) -> Stack:
            def fetch(start: int, stop: int) -> Array:
                return np.stack([self._read(light * patterns[n // repeats], stream, n) for n in range(start, stop)])

            return Stack("the calibration", (len(patterns) * repeats, *size), fetch)

        return {
            "patterns": stack(self.masks.patterns, _PATTERNS),
            "dark": stack(np.zeros((1, *size), np.float32), _DARK),
            "all_on": stack(np.ones((1, *size), np.float32), _ALL_ON),
        }

    def lit(self, image: Floats) -> Floats:
        """Multiply an image by the flat field."""
        return image if self.flat is None else image * self.flat

    def _read(self, signal: Floats, stream: int, number: int) -> Floats:
        # Seeded for each image, so that the order of reading does not matter.
        rng = np.random.default_rng([self.seed, 2, stream, number])
        dark = self.sensor.black_level if self.dark is None else self.dark
        signal = self.lit(signal)
        if self.photon:
            signal = as_floats(self.photon * rng.poisson(signal.clip(0).astype(float) / self.photon))
        return read_out(
            signal, self.sensor, rng, dark + rng.normal(0, self.noise, signal.shape) if self.noise else dark
        )
