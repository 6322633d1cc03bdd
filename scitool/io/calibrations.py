"""The files that a calibration reads and writes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scitool.camera.calibration import Calibrated, calibrate, group_repeats
from scitool.camera.profile import Profile, Sensor
from scitool.camera.sensor import saturation_level
from scitool.camera.stack import Stack
from scitool.errors import ScitoolError
from scitool.io import axes, formats, images, profiles, records
from scitool.io.raw import RAW_ENDINGS
from scitool.io.roles import Source, readings_of

OUTPUT_NAMES = ("mask.tif", "dark.tif", "flat.tif", "profile.toml")


@dataclass(frozen=True)
class CalibrationSet:
    patterns: list[Stack]
    dark: Stack
    all_on: Stack
    saturation: float | None
    paths: list[Path]

    def calibrate(self) -> Calibrated:
        return calibrate(self.patterns, self.dark, self.all_on, self.saturation or _clipping_level(self.all_on))


def _clipping_level(all_on: Stack) -> float | None:
    """Without a profile: a top value of 2^n - 1 that several pixels share."""
    image = all_on.read(0, 1)[0]
    top = float(image.max())
    return top if top >= 255 and np.log2(top + 1).is_integer() and 1 < (image == top).sum() < image.size else None


def open_calibration_set(
    specs: list[str], dark: str, all_on: str, repeats: int | None, sensor: Sensor
) -> CalibrationSet:
    paths: list[Path] = []

    def open_stack(spec: str, word: str, size: tuple[int, int] | None) -> Stack:
        source = Source.open(spec, sensor)
        paths.append(source.container.path)
        return axes.likeliest(readings_of(source, source.pick_calibration(word), colour=False), size)

    bright = open_stack(all_on, "on", sensor.size)
    black = open_stack(dark, "dark", bright.size)
    if sensor.size not in (None, bright.size):
        raise ScitoolError(
            f"{bright.label} is {bright.size[1]} wide and {bright.size[0]} high, unlike the profile. Correct its size."
        )
    if len(specs) == 1 and Path(specs[0]).is_dir():
        references = {path.resolve() for path in paths}
        members = [
            path
            for path in images.listing(Path(specs[0]))
            if path.is_dir() or path.suffix.lower() in formats.READABLE_ENDINGS + RAW_ENDINGS
        ]
        specs = [str(path) for path in members if path.resolve() not in references] or specs
    stacks = [open_stack(spec, "pattern", bright.size) for spec in specs]
    is_one_each = len(stacks) > 1 and (not repeats or all(len(stack) == repeats for stack in stacks))
    groups = stacks if is_one_each else group_repeats(_joined(stacks), repeats or 1)
    return CalibrationSet(groups, black, bright, saturation_level(sensor), paths)


def _joined(stacks: list[Stack]) -> Stack:
    if odd := [stack for stack in stacks if stack.size != stacks[0].size]:
        raise ScitoolError(f"{odd[0].label} differs in size from {stacks[0].label}. Keep only the pattern captures.")
    places = [(stack, index) for stack in stacks for index in range(len(stack))]
    return Stack(
        stacks[0].label + " and the rest" * (len(stacks) > 1),
        (len(places), *stacks[0].size),
        lambda start, stop: np.concatenate([stack.read(index, index + 1) for stack, index in places[start:stop]]),
    )


def write_calibration(paths: list[Path], result: Calibrated, rig: Profile, taken: CalibrationSet, command: str) -> None:
    """`paths` follow OUTPUT_NAMES."""
    record = {
        "command": command,
        "contrast": result.contrast,
        "inputs": [records.fingerprint(path) for path in taken.paths],
    }
    arrays = {"mask": result.mask, "dark": result.dark[None], "flat": result.flat[None]}
    for path, (role, array) in zip(paths, arrays.items(), strict=False):
        formats.write_frames(
            path,
            role,
            array.shape,
            [array],
            records.encode("calibration", record | {"role": role, "shape": array.shape}),
        )
    height, width = result.dark.shape
    ready = rig.overridden(
        sensor={"width": width, "height": height},
        coding={"frames": rig.coding.frames or len(result.mask)},
        calibration=dict(zip(arrays, OUTPUT_NAMES, strict=False)),
    )
    paths[-1].write_text(profiles.to_toml(ready), "utf-8")
