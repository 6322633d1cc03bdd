"""Opening a capture: its measurement, mask and calibration files, as a profile describes them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scitool.camera import bayer
from scitool.camera.capture import Camera, Capture
from scitool.camera.coding import Masks, select_masks
from scitool.camera.profile import Profile, Sensor, check_region
from scitool.camera.sensor import noise_model, saturation_level
from scitool.camera.stack import Stack
from scitool.core import limits
from scitool.core.arrays import Array, Floats, as_floats, describe_shape
from scitool.core.errors import ScitoolError, warn
from scitool.io.discovery.contents import is_mask_like
from scitool.io.discovery.source import Found, Source
from scitool.io.formats.stored import Stored
from scitool.io.stated import with_stated_sensor, with_stated_timing


@dataclass(frozen=True)
class OpenedCapture:
    """An opened capture comes with its full profile and the files that it is read from."""

    capture: Capture
    profile: Profile  # With what the files state filled in.
    inputs: dict[str, Stored]  # By role: measurement, mask, dark, flat.
    stored_size: tuple[int, int]  # Of an image in the file, before any region is cut from it.

    @property
    def paths(self) -> list[Path]:
        """These are all the files and folders that the capture is read from."""
        return [path for each in self.inputs.values() for path in (each.path, *each.parts)]


def open_capture(spec: str, profile: Profile, find_stuck_pixels: bool = True, picked: str = "") -> OpenedCapture:
    """Open a measurement with its mask, dark frame and flat field, cropped to the profile's region.

    `picked` is as for `Source.open`.
    """
    sensor = profile.sensor
    source = Source.open(spec, sensor, picked)
    if source.kind in ("reconstruction", "uncertainty", "depth"):
        raise ScitoolError(f"{spec} is a result of scitool, not a capture. Name the measurement's file.")
    if not source.candidates("measurement") and source.candidates("mask"):
        raise ScitoolError(f"{spec} holds a mask and no measurement. Name the capture, and give --mask {spec}.")
    found_raw = source.find("measurement")
    found_mask = _find_mask(found_raw, profile)
    inputs = {"measurement": found_raw.stored, "mask": found_mask.stored}
    if sensor.size or sensor.roi:
        raw = found_raw.stack(sensor.size)
        mask = found_mask.stack(raw.size, sensor.region_size)
    else:
        raw, mask = found_raw.stacks_with(found_mask)
    if sensor.size and raw.size != sensor.size:
        raise ScitoolError(
            f"{raw.label} is {raw.size[1]} wide and {raw.size[0]} high, but the profile says {sensor.width} and "
            f"{sensor.height}. Give the size of the file as saved; roi crops it."
        )
    if sensor.roi:
        check_region(sensor.roi, raw.size, f"{raw.label}: the region")

    profile, timing = with_stated_timing(_with_stated(profile, source, found_raw.stored), source, found_raw.stored)
    sensor = profile.sensor
    _check_not_sheared(raw, mask)
    window = _window(mask, raw, sensor)
    masks = masks_for(mask, profile)
    masks = masks.with_patterns(masks.patterns[:, *window])
    if not masks.is_fixed:
        masks = replace(masks, exposure_numbers=timing.exposure_numbers)
    if not masks.patterns.any():
        raise ScitoolError(f"{mask.label} is all zero inside the region. Choose another --roi.")
    limits.check_values((masks.frames, *masks.size), mask.label)
    order = profile.sensor.order
    x, y, width, height = sensor.roi or (0, 0, raw.size[1], raw.size[0])
    camera = Camera(
        masks=masks,
        bayer=order and bayer.shift_order(order, y, x),
        dark=sensor.black_level,
        saturation=saturation_level(sensor),
        noise=noise_model(sensor),
    )
    for role, file in (("dark", profile.calibration.dark), ("flat", profile.calibration.flat)):
        if file:
            found = Source.open(file, sensor).find_by_word(role)
            inputs[role], stack = found.stored, found.stack(raw.size, sensor.region_size)
            image = as_floats(mean_image(stack)[_window(stack, raw, sensor)])
            camera = replace(camera, dark=image) if role == "dark" else camera.with_flat(image, stack.label)

    def crop(images: Array) -> Array:
        return images[:, y : y + height, x : x + width]

    capture = Capture(raw.map(crop, (height, width)), camera, timing)
    if find_stuck_pixels and camera.saturation is not None:  # Only a real sensor has stuck pixels.
        capture = capture.with_stuck_pixels_found()
    first = profile.coding.first_pattern
    adjacent = () if profile.coding.sequence_length else (first - 1, first + masks.frames)
    patterns = [mask.read(n, n + 1)[0][window] for n in adjacent if 0 <= n < len(mask)]
    return OpenedCapture(replace(capture, adjacent_patterns=patterns), profile, inputs, raw.size)


def snapshot_range(wanted: slice, count: int, subject: str) -> range:
    """Return the snapshots that `--snapshots` picks out of `count`. `subject` names the capture in messages."""
    numbers = range(count)[wanted]
    if not numbers:
        raise ScitoolError(
            f"{subject} has {count} snapshots, and --snapshots selects none. Give a range within 0:{count}."
        )
    if any(end is not None and abs(end) > count for end in (wanted.start, wanted.stop)):
        warn(f"{subject} has only {count} snapshots, so --snapshots selects {numbers.start}:{numbers.stop}.")
    return numbers


def check_calibration_files(profile: Profile) -> None:
    """Open a profile's mask, dark frame and flat field, and raise an error if one does not suit its sensor."""
    sensor, files = profile.sensor, profile.calibration
    region = sensor.region_size
    size = sensor.size or region
    stacks = [
        open_calibration(spec, role, size, sensor)
        for role, spec in (("dark", files.dark), ("flat", files.flat))
        if spec
    ]
    for stack in stacks:
        mean_image(stack)
    if files.mask:
        stacks.append(Source.open(files.mask, sensor).find("mask", size=size).stack(size, region))
        masks_for(stacks[-1], profile)
    whole = sensor.size or max((stack.size for stack in stacks), default=None)
    for stack in stacks:
        if whole and stack.size not in (whole, region):
            raise ScitoolError(
                f"{stack.label} has images of {describe_shape(stack.size)} (rows x columns), but the sensor has "
                f"{describe_shape(whole)}. Use a file of the sensor's size, or of the region's."
            )


def masks_for(stored: Stack, profile: Profile) -> Masks:
    """Return the patterns of a mask file that a profile's coding uses."""
    return select_masks(stored, profile.coding.frames, profile.coding.first_pattern, profile.coding.sequence_length)


def open_calibration(spec: str, role: str, size: tuple[int, int] | None, sensor: Sensor) -> Stack:
    """Open a dark frame or a flat field, which may be several repeats."""
    return Source.open(spec, sensor).find_by_word(role).stack(size, sensor.region_size)


def mean_image(stack: Stack) -> Floats:
    """Return the mean of a stack's images."""
    return as_floats(sum(chunk.sum(0, dtype=np.float64) for chunk in stack.chunks()) / len(stack))


def _find_mask(raw: Found, profile: Profile) -> Found:
    meas, likeliest = raw.stored, raw.readings[0]
    if profile.calibration.mask:
        mask = Source.open(profile.calibration.mask, profile.sensor).find("mask", size=likeliest.size)
        if mask.path.samefile(meas.path) and mask.stored.name == meas.name:
            raise ScitoolError(f"{meas.label} is given as both the measurement and the mask. Name one of each.")
        if len(mask.readings[0]) == 1 and is_mask_like(likeliest):
            raise ScitoolError(
                f"{meas.label} looks like a mask, and {mask.stored.label} like a measurement. Swap them."
            )
        return mask
    whole = replace(raw.source, named=None)
    if not [each for each in whole.candidates("mask", likeliest.size) if each.name != meas.name]:
        raise ScitoolError(f"{meas.path} holds no mask. Give one with --mask FILE, or in a --profile.")
    return whole.find("mask", size=likeliest.size)


def _check_not_sheared(raw: Stack, mask: Stack) -> None:
    """A streak or spectral camera shifts one mask across the sensor, so its images are longer on one side."""
    extra = sorted(raw_side - mask_side for raw_side, mask_side in zip(raw.size, mask.size, strict=True))
    if len(mask) == 1 and extra[0] == 0 < extra[1]:
        raise ScitoolError(
            f"{raw.label} has images of {describe_shape(raw.size)} (rows x columns), but {mask.label} is a single "
            f"pattern of {describe_shape(mask.size)}, as from a streak or spectral camera. Sheared cameras are not "
            "supported: scitool needs a pattern for each frame, of the measurement's size."
        )


def _window(stack: Stack, raw: Stack, sensor: Sensor) -> tuple[slice, slice]:
    """Return the part of a calibration file that matches the region. It may have the sensor's size or the region's."""
    x, y, width, height = sensor.roi or (0, 0, raw.size[1], raw.size[0])
    if stack.size == raw.size:
        return slice(y, y + height), slice(x, x + width)
    if stack.size == (height, width):
        return slice(None), slice(None)
    region = f" and the region {describe_shape((height, width))}" if sensor.roi else ""
    remedy = "Use the files of one rig, or crop the measurement with --roi."
    if len(stack) > 1 and (raw.size[0] - stack.size[0], raw.size[1] - stack.size[1]) in _shears(len(stack)):
        remedy = "If each frame is shifted, as in a streak or spectral camera: sheared cameras are not supported."
    raise ScitoolError(
        f"{stack.label} has images of {describe_shape(stack.size)} (rows x columns), but {raw.label} has "
        f"{describe_shape(raw.size)}{region}. "
        + ("One looks transposed: swap its rows and columns." if stack.size == raw.size[::-1] else remedy)
    )


def _shears(frames: int) -> list[tuple[int, int]]:
    """Return the rows and columns by which a shift of 1 or 2 pixels a frame lengthens an image."""
    return [extra for step in (1, 2) for extra in ((0, step * (frames - 1)), (step * (frames - 1), 0))]


def _with_stated(profile: Profile, source: Source, meas: Stored) -> Profile:
    profile = with_stated_sensor(profile, source)
    if profile.sensor.order or "bayer" not in meas.name.lower():
        return profile
    warn(f"{meas.label} is named as a Bayer mosaic, so RGGB is assumed. If the colours are wrong, give --bayer.")
    return profile.overridden(sensor={"bayer": "RGGB"})
