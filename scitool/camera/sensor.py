"""The sensor model of EMVA 1288, applied once to the summed exposure."""

from typing import TYPE_CHECKING

import numpy as np

from scitool.camera.noise_model import NoiseModel
from scitool.core.arrays import Array, Floats, as_floats

if TYPE_CHECKING:
    from scitool.camera.profile import Sensor


def usable_range(sensor: "Sensor") -> float | None:
    """Return the digital numbers (DN) from black to saturation, or None if the profile does not tell."""
    ceilings = [sensor.saturation - sensor.black_level] if sensor.saturation else []
    if sensor.gain and sensor.full_well:
        ceilings.append(sensor.gain * sensor.full_well)
    return min(ceilings, default=None)


def saturation_level(sensor: "Sensor") -> float | None:
    """Return the DN from which a pixel no longer measures light. A full well may come before the white level."""
    span = usable_range(sensor)
    return None if span is None else float(np.floor(span + sensor.black_level))


def noise_model(sensor: "Sensor") -> NoiseModel | None:
    """Return the noise in DN above black, or None if the profile gives no gain. Rounding adds a twelfth."""
    return NoiseModel((sensor.gain * sensor.read_noise) ** 2 + 1 / 12, sensor.gain) if sensor.gain else None


def read_out(signal: Floats, sensor: "Sensor", rng: np.random.Generator, dark: Array | float) -> Floats:
    """Return the DN that the sensor reports for a mean `signal`, which is in DN above the `dark` level."""
    level: Array = signal
    if sensor.gain:
        electrons = rng.poisson(level.clip(0) / sensor.gain) + rng.normal(0, sensor.read_noise, level.shape)
        level = sensor.gain * np.minimum(electrons, sensor.full_well or np.inf)
    level = level + dark
    if sensor.gain or sensor.saturation:
        level = level.round().clip(0, sensor.saturation or np.inf)
    return as_floats(level)
