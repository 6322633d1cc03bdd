"""The workflow of `calibrate`: turn calibration shots into a mask, a dark frame, a flat field and a profile."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scitool.calibration.from_shots import Calibrated, calibrate, group_repeats
from scitool.calibration.mask_fit import centre
from scitool.camera.profile import Profile, Sensor
from scitool.camera.sensor import saturation_level
from scitool.camera.stack import Stack
from scitool.core.errors import ScitoolError, warn
from scitool.io import formats, profiles
from scitool.io.discovery.source import Source
from scitool.io.formats import images
from scitool.io.formats.raw import RAW_ENDINGS
from scitool.io.outputs import check_outputs, staged
from scitool.io.records import CalibrationRecord, Fingerprint
from scitool.io.stated import with_stated_sensor
from scitool.rendering.plots import plot_calibration
from scitool.workflows.invocation import Invocation

_OUTPUT_NAMES = ("mask.tif", "dark.tif", "flat.tif", "profile.toml", "report.png")
_MAX_SATURATED_SHARE = 0.01
_LOW_CONTRAST = 0.5
_REPORTED_SIDE = 96


@dataclass(frozen=True)
class Shots:
    """Calibration shots are the repeated images of each pattern, of no light and of full light."""

    patterns: list[Stack]
    dark: Stack
    all_on: Stack
    saturation: float | None
    paths: list[Path]

    def calibrate(self) -> Calibrated:
        """Return the mask, the dark frame and the flat field that these shots give."""
        return calibrate(self.patterns, self.dark, self.all_on, self.saturation or _clipping_level(self.all_on))


def _clipping_level(all_on: Stack) -> float | None:
    """Guess the white level with no profile: a top value of 2^n - 1 that several pixels share."""
    image = all_on.read(0, 1)[0]
    top = float(image.max())
    return top if top >= 255 and np.log2(top + 1).is_integer() and 1 < (image == top).sum() < image.size else None


def with_shots_sensor(rig: Profile, all_on: str) -> Profile:
    """Return the profile with the levels and the Bayer order that a camera's own file states."""
    source = Source.open(all_on, rig.sensor)
    return rig if source.record else with_stated_sensor(rig, source)


def open_shots(specs: list[str], dark: str, all_on: str, repeats: int | None, sensor: Sensor) -> Shots:
    """Open the shots of the patterns, of no light and of full light, and check that they go together."""
    paths: list[Path] = []

    def open_stack(spec: str, word: str, size: tuple[int, int] | None) -> Stack:
        found = Source.open(spec, sensor).find_by_word(word)
        paths.append(found.path)
        return found.stack(size)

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
    return Shots(groups, black, bright, saturation_level(sensor), paths)


def _joined(stacks: list[Stack]) -> Stack:
    if odd := [stack for stack in stacks if stack.size != stacks[0].size]:
        raise ScitoolError(f"{odd[0].label} differs in size from {stacks[0].label}. Keep only the pattern captures.")
    places = [(stack, index) for stack in stacks for index in range(len(stack))]
    return Stack(
        f"{stacks[0].label} and the rest" if len(stacks) > 1 else stacks[0].label,
        (len(places), *stacks[0].size),
        lambda start, stop: np.concatenate([stack.read(index, index + 1) for stack, index in places[start:stop]]),
    )


@dataclass(frozen=True)
class Outcome:
    """A finished calibration comes with the files that hold it."""

    calibrated: Calibrated
    written: list[Path]


def write_calibration(
    shots: Shots, rig: Profile, rig_name: str | None, folder: Path, invocation: Invocation
) -> Outcome:
    """Calibrate from the shots, and write the three images with a profile that names them."""
    needed = rig.coding.sequence_length or rig.coding.first_pattern + (rig.coding.frames or 1)
    if needed > len(shots.patterns):
        raise ScitoolError(
            f"{len(shots.patterns)} patterns were captured, and the rig uses {needed}. Check --repeats and --frames."
        )
    outputs = [folder / name for name in _OUTPUT_NAMES]
    check_outputs(outputs, shots.paths + ([profiles.locate(rig_name)] if rig_name else []), invocation.force)
    result = shots.calibrate()
    inputs = [Fingerprint.of(path) for path in shots.paths]
    arrays = {"mask": result.mask, "dark": result.dark[None], "flat": result.flat[None]}
    height, width = result.dark.shape
    ready = rig.overridden(
        sensor={"width": width, "height": height},
        coding={"frames": rig.coding.frames or len(result.mask)},
        calibration=dict(zip(arrays, _OUTPUT_NAMES, strict=False)),
    )
    with staged(*outputs, force=invocation.force) as (*array_files, profile_file, report_file):
        for path, (role, array) in zip(array_files, arrays.items(), strict=True):
            record = CalibrationRecord(
                command=invocation.command, shape=array.shape, role=role, inputs=inputs, contrast=result.contrast
            )
            formats.write_frames(path, role, array.shape, [array], record.text())
        profile_file.write_text(profiles.to_toml(ready), "utf-8")
        plot_calibration(
            report_file,
            pattern=result.mask[0][centre(result.dark.shape, _REPORTED_SIDE)],
            transmissions=result.mask[:16, result.flat > 0],
            contrast=result.contrast,
            flat_field=result.flat,
            dead=result.dead,
            saturated=result.saturated,
        )
    if result.saturated.mean() > _MAX_SATURATED_SHARE:
        warn("Saturated pixels cannot be calibrated and will be left out. Lower the light and capture again.")
    if result.contrast < _LOW_CONTRAST:
        warn("The contrast is low. Check the focus on the modulator, or use a larger --feature.")
    return Outcome(result, outputs)
