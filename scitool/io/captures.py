"""Opening a capture: its measurement, mask and calibration files, as a profile describes them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scitool import limits
from scitool.arrays import Array, Floats, as_floats, describe_shape
from scitool.camera import bayer
from scitool.camera.capture import Camera, Capture
from scitool.camera.coding import Masks, select_masks
from scitool.camera.profile import Profile, Sensor, check_region
from scitool.camera.sensor import saturation_level
from scitool.camera.signatures import is_mask_like
from scitool.camera.stack import Stack
from scitool.errors import ScitoolError, warn
from scitool.io import axes
from scitool.io.roles import Source, readings_of
from scitool.io.stored import Stored

_FULL_SCALES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
_CLIPPED_SHARE = 0.005


@dataclass(frozen=True)
class OpenedCapture:
    capture: Capture
    profile: Profile  # With what the files state filled in.
    inputs: dict[str, Stored]  # By role: measurement, mask, dark, flat.
    adjacent_patterns: list[Floats]  # Those of the mask file just before and after the ones in use.

    @property
    def paths(self) -> list[Path]:
        return [each.path for each in self.inputs.values()]


def open_capture(spec: str, profile: Profile) -> OpenedCapture:
    sensor = profile.sensor
    source = Source.open(spec, sensor)
    if source.record.get("kind") in ("reconstruction", "depth"):
        raise ScitoolError(f"{spec} is a result of scitool, not a capture. Name the measurement's file.")
    if not source.candidates("measurement") and source.candidates("mask"):
        raise ScitoolError(f"{spec} holds a mask and no measurement. Name the capture, and give --mask {spec}.")
    inputs = {"measurement": source.pick("measurement")}
    raws = readings_of(source, inputs["measurement"], colour=False)
    mask_source, inputs["mask"] = _find_mask(source, inputs["measurement"], profile, raws[0].size)
    mask_views = readings_of(mask_source, inputs["mask"], colour=False)
    if sensor.size or sensor.roi:
        raw = axes.likeliest(raws, sensor.size)
        mask = _of_either_size(mask_views, raw.size, sensor)
    else:
        raw, mask = axes.agree(raws, mask_views)
    if sensor.size and raw.size != sensor.size:
        raise ScitoolError(
            f"{raw.label} is {raw.size[1]} wide and {raw.size[0]} high, but the profile says {sensor.width} and "
            f"{sensor.height}. Give the size of the file as saved; roi crops it."
        )
    if sensor.roi:
        check_region(sensor.roi, raw.size, f"{raw.label}: the region")

    profile = _with_stated(profile, source, inputs["measurement"])
    window = _window(mask, raw, sensor)
    masks = masks_for(mask, profile)
    masks = masks.with_patterns(masks.patterns[:, *window])
    if not masks.patterns.any():
        raise ScitoolError(f"{mask.label} is all zero inside the region. Choose another --roi.")
    limits.check_values((masks.frames, *masks.size), mask.label)
    order = profile.sensor.order
    x, y, width, height = sensor.roi or (0, 0, raw.size[1], raw.size[0])
    camera = Camera(masks, order and bayer.shift_order(order, y, x), sensor.black_level, None, saturation_level(sensor))
    for role, file in (("dark", profile.calibration.dark), ("flat", profile.calibration.flat)):
        if file:
            inputs[role], stack = open_calibration(file, role, raw.size, sensor)
            image = as_floats(mean_image(stack)[_window(stack, raw, sensor)])
            camera = replace(camera, dark=image) if role == "dark" else camera.with_flat(image, stack.label)

    def crop(images: Array) -> Array:
        return images[:, y : y + height, x : x + width]

    capture = Capture(raw.map(crop, (height, width)), camera)
    if camera.saturation is not None:  # Only a real sensor has stuck pixels.
        capture = capture.with_stuck_pixels_found()
    else:
        _warn_of_clipping(capture.raw)
    first = profile.coding.first_pattern
    adjacent = () if profile.coding.sequence_length else (first - 1, first + masks.frames)
    return OpenedCapture(
        capture, profile, inputs, [mask.read(n, n + 1)[0][window] for n in adjacent if 0 <= n < len(mask)]
    )


def _warn_of_clipping(raw: Stack) -> None:
    image = raw.read(len(raw) // 2, len(raw) // 2 + 1)
    top = float(image.max())
    if top in _FULL_SCALES and (share := np.mean(image == top)) > _CLIPPED_SHARE:
        warn(
            f"{raw.label} has {share:.1%} of its pixels at {top:g}, and looks saturated. "
            f"Give --white-level {top:g} to leave them out."
        )


def check_calibration_files(profile: Profile) -> None:
    sensor, files = profile.sensor, profile.calibration
    region = (sensor.roi[3], sensor.roi[2]) if sensor.roi else None
    size = sensor.size or region
    stacks = [
        open_calibration(spec, role, size, sensor)[1]
        for role, spec in (("dark", files.dark), ("flat", files.flat))
        if spec
    ]
    for stack in stacks:
        mean_image(stack)
    if files.mask:
        source = Source.open(files.mask, sensor)
        stacks.append(_of_either_size(readings_of(source, source.pick("mask", size=size), colour=False), size, sensor))
        masks_for(stacks[-1], profile)
    whole = sensor.size or max((stack.size for stack in stacks), default=None)
    for stack in stacks:
        if whole and stack.size not in (whole, region):
            raise ScitoolError(
                f"{stack.label} has images of {describe_shape(stack.size)} (rows x columns), but the sensor has "
                f"{describe_shape(whole)}. Use a file of the sensor's size, or of the region's."
            )


def masks_for(stored: Stack, profile: Profile) -> Masks:
    return select_masks(stored, profile.coding.frames, profile.coding.first_pattern, profile.coding.sequence_length)


def open_calibration(spec: str, role: str, size: tuple[int, int] | None, sensor: Sensor) -> tuple[Stored, Stack]:
    """A dark frame or a flat field, perhaps as several repeats."""
    source = Source.open(spec, sensor)
    stored = source.pick_calibration(role)
    return stored, _of_either_size(readings_of(source, stored, colour=False), size, sensor)


def mean_image(stack: Stack) -> Floats:
    return as_floats(sum(chunk.sum(0, dtype=np.float64) for chunk in stack.chunks()) / len(stack))


def _find_mask(source: Source, meas: Stored, profile: Profile, size: tuple[int, int]) -> tuple[Source, Stored]:
    if profile.calibration.mask:
        mask_source = Source.open(profile.calibration.mask, profile.sensor)
        stored = mask_source.pick("mask", size=size)
        if stored.path.samefile(meas.path) and stored.name == meas.name:
            raise ScitoolError(f"{stored.label} is given as both the measurement and the mask. Name one of each.")
        views = [readings_of(*each, colour=False)[0] for each in ((source, meas), (mask_source, stored))]
        if len(views[1]) == 1 and len(views[0]) > 1 and is_mask_like(views[0]):
            raise ScitoolError(f"{meas.label} looks like a mask, and {stored.label} like a measurement. Swap them.")
        return mask_source, stored
    whole = replace(source, named=None)
    if not [each for each in whole.candidates("mask", size) if each is not meas]:
        raise ScitoolError(f"{meas.path} holds no mask. Give one with --mask FILE, or in a --profile.")
    return whole, whole.pick("mask", size=size)


def _of_either_size(views: list[Stack], size: tuple[int, int] | None, sensor: Sensor) -> Stack:
    if sensor.roi and not any(view.size == size for view in views):
        size = sensor.roi[3], sensor.roi[2]
    return axes.likeliest(views, size)


def _window(stack: Stack, raw: Stack, sensor: Sensor) -> tuple[slice, slice]:
    """The part of a calibration file that matches the region: it may have the sensor's size or the region's."""
    x, y, width, height = sensor.roi or (0, 0, raw.size[1], raw.size[0])
    if stack.size == raw.size:
        return slice(y, y + height), slice(x, x + width)
    if stack.size == (height, width):
        return slice(None), slice(None)
    region = f" and the region {describe_shape((height, width))}" if sensor.roi else ""
    remedy = "Use the files of one rig, or crop the measurement with --roi."
    raise ScitoolError(
        f"{stack.label} has images of {describe_shape(stack.size)} (rows x columns), but {raw.label} has "
        f"{describe_shape(raw.size)}{region}. "
        + ("One looks transposed: swap its rows and columns." if stack.size == raw.size[::-1] else remedy)
    )


def _with_stated(profile: Profile, source: Source, meas: Stored) -> Profile:
    """The Bayer order that the file states applies where the user gave none."""
    if profile.sensor.order:
        return profile
    order = source.bayer_order()
    if not order and "bayer" in meas.name.lower():
        order = "RGGB"
        warn(f"{meas.label} is named as a Bayer mosaic, so RGGB is assumed. If the colours are wrong, give --bayer.")
    return profile.overridden(sensor={"bayer": order})
