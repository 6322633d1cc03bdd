"""What a file says of its recording, as profile values. A flag or a profile wins."""

from scitool.camera.profile import Profile
from scitool.io.discovery.source import Source
from scitool.io.formats.stored import Spacing
from scitool.io.records import ReconstructionRecord, SimulationRecord, frame_times_ms


def with_stated_sensor(profile: Profile, source: Source) -> Profile:
    sensor, stated = profile.sensor, source.container.stated
    found = {
        "bayer": None if sensor.order else source.bayer_order(),
        "black_level": None if "black_level" in sensor.model_fields_set else stated.black_level,
        "white_level": None if sensor.saturation else stated.white_level,
        "pixel_size_um": None if sensor.pixel_size_um else _pixel_size_um(source),
    }
    return profile.overridden(sensor=found)


def with_stated_timing(profile: Profile, source: Source) -> Profile:
    """For a capture, whose images are snapshots. Where only the rate is known, an exposure fills its period."""
    exposure, period = source.container.stated.exposure_ms, source.container.stated.period_ms
    if isinstance(source.record, SimulationRecord):
        simulated = source.record.profile.get("coding", {})
        exposure, period = simulated.get("exposure_ms"), simulated.get("period_ms")
    exposure = profile.coding.exposure_ms or exposure or period
    if not exposure:
        return profile
    period = profile.coding.period_ms or (period if period and period >= exposure else None)
    return profile.overridden(coding={"exposure_ms": exposure, "period_ms": period})


def spacing_of(source: Source, count: int) -> Spacing:
    """Of a file's `count` images."""
    times, period = frame_times_ms(source.record), source.container.stated.period_ms
    if period:
        times = [number * period for number in range(count)]
    return Spacing(times if times and len(times) == count else None, _pixel_size_um(source))


def _pixel_size_um(source: Source) -> float | None:
    if isinstance(source.record, SimulationRecord | ReconstructionRecord):
        return source.record.profile.get("sensor", {}).get("pixel_size_um")
    return source.container.stated.pixel_size_um
