"""What a file says of its recording, as profile values. A flag or a profile wins."""

import math

import numpy as np

from scitool.camera.profile import Profile
from scitool.camera.timing import Timing
from scitool.core.errors import warn
from scitool.io.discovery import timeline
from scitool.io.discovery.source import Source
from scitool.io.formats.stored import Spacing, Stored
from scitool.io.records import ReconstructionRecord, SimulationRecord, frame_times_ms

_OVERLAP_TOLERANCE = 0.99  # Of an exposure. Starts that are closer than this cannot be true.


def with_stated_sensor(profile: Profile, source: Source) -> Profile:
    """Return the profile with the Bayer order, levels and pixel size that a file states, where it gives none."""
    sensor, stated = profile.sensor, source.container.stated
    found = {
        "bayer": None if sensor.order else source.bayer_order(),
        "black_level": None if "black_level" in sensor.model_fields_set else stated.black_level,
        "white_level": None if sensor.saturation else stated.white_level,
        "pixel_size_um": None if sensor.pixel_size_um else _pixel_size_um(source),
    }
    return profile.overridden(sensor=found)


def with_stated_timing(profile: Profile, source: Source, stored: Stored) -> tuple[Profile, Timing]:
    """Return the profile with a capture's exposure and period filled in, and the times of its snapshots.

    A period in the profile wins over the file's time stamps, but a dropped image still leaves its gap. Where only
    the rate is known, an exposure fills its period.
    """
    stated, coding = source.container.stated, profile.coding
    exposure, period = stated.exposure_ms, stated.period_ms
    if isinstance(source.record, SimulationRecord):
        simulated = source.record.profile.get("coding", {})
        exposure, period = simulated.get("exposure_ms"), simulated.get("period_ms")
    cadence = None if coding.period_ms else timeline.cadence(stored)
    is_uneven = cadence is not None and not cadence.is_even
    shortest = float(np.diff(cadence.starts_ms).min()) if cadence and is_uneven else math.inf
    if cadence:
        period = float(f"{cadence.period_ms:.9g}")
    exposure = coding.exposure_ms or exposure or (period and min(period, round(shortest, 9) or period))
    stamps = None
    if cadence and is_uneven and exposure:
        if shortest >= _OVERLAP_TOLERANCE * exposure:
            stamps = tuple(cadence.starts_ms.round(9).tolist())
        else:
            warn(
                f"{stored.label} has time stamps only {shortest:.4g} ms apart, but an exposure takes "
                f"{exposure:.4g} ms. They seem to say when the images reached the computer, so the snapshots are "
                "taken as evenly spaced."
            )
    if exposure:
        period = coding.period_ms or (period if period and period >= exposure else None)
        profile = profile.overridden(coding={"exposure_ms": exposure, "period_ms": period})
    numbers = timeline.exposure_numbers(stored)
    if stated.saved_every > 1:
        numbers = stated.saved_every * (np.arange(stored.shape[0]) if numbers is None else numbers)
    # The profile's period is from one saved image to the next.
    each_period = exposure and (period or exposure) / stated.saved_every
    return profile, Timing(exposure, each_period, None if numbers is None else tuple(numbers.tolist()), stamps)


def spacing_of(source: Source, count: int) -> Spacing:
    """Return the times and the pixel size of a file's `count` images, as far as it states them."""
    times, period = frame_times_ms(source.record), source.container.stated.period_ms
    if period:
        times = [number * period for number in range(count)]
        if len(source.container.arrays) == 1:
            stored = source.container.arrays[0]
            cadence, numbers = timeline.cadence(stored), timeline.exposure_numbers(stored)
            if cadence and not cadence.is_even:
                times = cadence.starts_ms.tolist()
            elif numbers is not None:
                times = (numbers * period).tolist()
    return Spacing(times if times and len(times) == count else None, _pixel_size_um(source))


def _pixel_size_um(source: Source) -> float | None:
    if isinstance(source.record, SimulationRecord | ReconstructionRecord):
        return source.record.profile.get("sensor", {}).get("pixel_size_um")
    return source.container.stated.pixel_size_um
