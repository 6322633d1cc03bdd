"""The place in time of each image of a stored array, once its channel and position have been picked."""

import numpy as np

from scitool.core.arrays import Array
from scitool.core.errors import first_few, warn
from scitool.io.formats.stored import Stored
from scitool.io.formats.time_stamps import Cadence, cadence_of

_NOTABLE_JITTER = 0.25  # Of a period.


def _along_time(values: Array | None) -> Array | None:
    """Where colours are still an axis, the first one stands for all."""
    return None if values is None or not values.ndim else values.reshape(len(values), -1)[:, 0]


def cadence(stored: Stored) -> Cadence | None:
    """Return the spacing that an array's time stamps show, if it has usable ones."""
    return cadence_of(_along_time(stored.times_ms), _along_time(stored.exposure_numbers))


def exposure_numbers(stored: Stored) -> Array | None:
    """Return each image's place in the recording, from 0, or None if the array lacks no image."""
    numbers = _along_time(stored.exposure_numbers)
    if numbers is None and (stamped := cadence(stored)):
        numbers = stamped.exposure_numbers
    if numbers is None or numbers[-1] == len(numbers) - 1:
        return None
    return numbers


def warn_of_gaps(stored: Stored, is_measurement: bool) -> None:
    """Name the gaps that an array's time stamps show. Readers name those that a file's own count shows."""
    if not (stamped := cadence(stored)):
        return
    steps, counts = np.diff(stamped.starts_ms), np.diff(stamped.exposure_numbers)
    if counts.max() > 1:
        after = np.flatnonzero(counts > 1).tolist()
        warn(
            f"{stored.label} lacks {counts.sum() - len(counts)} of its images, by its time stamps: there is a gap "
            f"after image {first_few(after, 5)}, counted from 0. The images after a gap keep their times."
        )
    excess = np.abs(steps / stamped.period_ms - counts)
    if is_measurement and excess.max() > _NOTABLE_JITTER:
        worst = int(excess.argmax())
        warn(
            f"{stored.label} has uneven time stamps: image {worst + 1} comes {steps[worst]:.4g} ms after the one "
            f"before, and the usual step is {stamped.period_ms:.4g} ms. No image is taken to be missing there."
        )
