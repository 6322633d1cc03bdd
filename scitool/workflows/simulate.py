"""The workflow of `simulate`: put a scene through a simulated rig, and write the files of a capture."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from scitool.analysis.video_metrics import peak_holding
from scitool.camera.bayer import to_gray
from scitool.camera.coding import Masks, select_masks
from scitool.camera.masks import actual_density, describe_rounding, seeded_sequence
from scitool.camera.profile import Profile
from scitool.camera.sensor import usable_range
from scitool.camera.stack import Stack
from scitool.core import limits
from scitool.core.arrays import Array, Floats, as_floats, describe_shape
from scitool.core.errors import ScitoolError, warn
from scitool.core.overlap import read_ahead
from scitool.io import formats
from scitool.io.captures import masks_for, mean_image, open_calibration
from scitool.io.discovery.source import Source, open_frames, open_mask
from scitool.io.formats import raw
from scitool.io.outputs import check_outputs, staged
from scitool.io.records import Fingerprint, SimulationRecord
from scitool.simulation.lab_scenes import named_scene
from scitool.simulation.recording import whole_snapshots
from scitool.simulation.rig import USUAL_LEVEL, SimulatedRig, vignette
from scitool.workflows.invocation import Invocation

_DEFAULT_FRAMES, _DEFAULT_SNAPSHOTS, _DEFAULT_SIZE = 8, 4, (256, 256)
_GENERATED_WHITE = 255
_VARIABLES = {"raw": "meas", "truth": "orig"}

Files = dict[Path, tuple[str, Stack]]  # Each with its role.


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """A simulation films a scene with the rig of a profile. Without a source, the scene is generated."""

    invocation: Invocation
    source: str | None
    profile: Profile
    scene: str | None = None  # Which one is generated.
    seed: int = 0
    size: tuple[int, int] | None = None
    snapshots: int | None = None
    noise: float = 0.0
    density: float | None = None
    feature: int | None = None
    photons: float | None = None
    level: float = USUAL_LEVEL
    vignetting: float = 0.0
    calibration_repeats: int | None = None

    def write(self, folder: Path, ending: str) -> dict[Path, Stack]:
        """Write the measurement, the mask and the truth in `folder`, and return what each file holds."""
        rig, truth = self.set_up()
        stacks = {"raw": rig.capture(truth), "mask": Stack.of(rig.masks.patterns, "the mask"), "truth": truth}
        stacks |= rig.calibration(self.calibration_repeats) if self.calibration_repeats else {}
        # A raw file holds only what a sensor gives.
        files = {
            folder / f"{role}.{'mat' if ending == 'raw' and role in ('mask', 'truth') else ending}": (role, stack)
            for role, stack in stacks.items()
        }
        return self.writer(rig, list(files), ending)(files)

    def writer(self, rig: SimulatedRig, paths: list[Path], ending: str) -> Callable[[Files], dict[Path, Stack]]:
        """Check all `paths`, and return what writes some of them. A mask that is its own input is left as it is."""
        sensor = self.profile.sensor
        if ending == "raw" and not (sensor.packing and sensor.size):
            raise ScitoolError("A raw file needs a --profile with width, height and pixel_format.")
        named = {"source": self.source, **self.profile.calibration.model_dump()}
        inputs = {role: formats.split_spec(spec)[0] for role, spec in named.items() if spec}
        kept = {
            path
            for path in paths
            if path.stem == "mask" and "mask" in inputs and path.exists() and path.samefile(inputs["mask"])
        }
        check_outputs([path for path in paths if path not in kept], inputs.values(), self.invocation.force)
        record = partial(
            SimulationRecord,
            command=self.invocation.command,
            inputs={role: Fingerprint.of(path) for role, path in inputs.items()},
            profile=self._with_source_times(rig.masks.frames).stated(),
            seed=self.seed,
            noise=self.noise,
            white=rig.white,
            density=self._density(rig.masks.frames),
            feature=self.feature,
            photons=self.photons,
            bayer=sensor.order,
            frames_per_snapshot=rig.masks.frames,
        )

        def write(files: Files) -> dict[Path, Stack]:
            files = {path: each for path, each in files.items() if path not in kept}
            with staged(*files, force=self.invocation.force) if files else nullcontext(list[Path]()) as scratches:
                for scratch, (role, stack) in zip(scratches, files.values(), strict=True):
                    frames = tqdm(
                        stack.frames(), scratch.name, len(stack), leave=False, unit="image", delay=0.5, disable=None
                    )
                    chunks = read_ahead(frame[None] for frame in frames)
                    if scratch.suffix == ".raw" and sensor.packing:
                        raw.write(scratch, chunks, sensor.packing)
                    else:
                        text = record(role=role, shape=stack.shape).text()
                        formats.write_frames(scratch, _VARIABLES.get(role, role), stack.shape, chunks, text)
            return {path: stack for path, (_, stack) in files.items()}

        return write

    def _with_source_times(self, frames: int) -> Profile:
        """Return the profile with a snapshot lasting as long as its frames of a high-speed recording did."""
        if not self.source:
            return self.profile
        stated = Source.open(self.source, self.profile.sensor).container.stated
        if stated.bayer:
            warn(f"{self.source} is a Bayer mosaic, and is taken as a gray scene. Demosaic it first for colour.")
        if self.profile.coding.exposure_ms or not stated.period_ms:
            return self.profile
        return self.profile.overridden(coding={"exposure_ms": frames * stated.period_ms})

    def set_up(self) -> tuple[SimulatedRig, Stack]:
        """Return the simulated rig, and the truth in the measurement's units."""
        sensor, files = self.profile.sensor, self.profile.calibration
        if self.size and sensor.size and self.size != sensor.size:
            raise ScitoolError("--size contradicts the profile's width and height. Leave it out, or use --roi later.")
        if self.source and self.scene:
            raise ScitoolError(f"--scene picks a generated scene, and {self.source} is a source. Give one of them.")
        if files.mask and (self.density or self.feature):
            raise ScitoolError(
                f"--density and --feature shape a seeded mask, and {files.mask} is given. Leave them out."
            )
        size = self.size or sensor.size
        frames = open_frames(self.source, sensor=sensor) if self.source else None
        stored = open_mask(files.mask, size or (frames.size if frames else None)) if files.mask else None
        if self.source and stored and not size:
            frames = open_frames(self.source, stored.size, sensor)
        size = size or (frames.size if frames else stored.size if stored else _DEFAULT_SIZE)
        limits.check_stack((1, *size), "The frame")
        masks = self._masks(stored, size)
        if frames is None:
            count = (self.snapshots or _DEFAULT_SNAPSHOTS) * masks.frames
            limits.check_stack((count, *size), "The scene")
            frames = named_scene(self.scene, count, size, bool(sensor.order), self.seed)
        truth = whole_snapshots(self._fitted(frames, size), masks.frames, self.invocation.say, self.snapshots)

        rig = SimulatedRig(
            masks, sensor, self.seed, self.noise, vignette(size, self.vignetting) if self.vignetting else None
        )
        for role, spec in (("dark", files.dark), ("flat", files.flat)):
            if spec:
                stack = open_calibration(spec, role, size, sensor)
                image = self._on_sensor(
                    mean_image(stack), size, stack.label, sensor.black_level if role == "dark" else 0
                )
                rig = replace(rig, dark=image) if role == "dark" else replace(rig, flat=rig.lit(image))
        recorded = Source.open(self.source, sensor).white if self.source else None
        if self.source and not (usable_range(sensor) or self.photons):
            return replace(rig, white=recorded), truth
        brightest = max(float(chunk.max()) for chunk in truth.chunks()) if self.source else _GENERATED_WHITE
        brightest = brightest if brightest > 0 else 1
        rig, factor = rig.exposed(recorded or peak_holding(brightest) or brightest, brightest, self.level, self.photons)
        return rig, truth.map(lambda values: values * np.float32(factor), truth.shape[1:])

    def _density(self, frames: int) -> float | None:
        """Return the seeded mask's density, unless it is a half and none was asked for."""
        if self.profile.calibration.mask:
            return None
        actual = actual_density(self.profile.coding.mask_kind, frames, self.density or 0.5)
        return None if actual == 0.5 and not self.density else actual

    def _masks(self, stored: Stack | None, size: tuple[int, int]) -> Masks:
        coding = self.profile.coding
        if stored:
            masks = masks_for(stored, self.profile)
            return masks.with_patterns(self._on_sensor(masks.patterns, size, stored.label, 0))
        frames = coding.frames or _DEFAULT_FRAMES
        shape = (coding.sequence_length or coding.first_pattern + frames, *size)
        limits.check_mask((frames, *size), "The mask")
        limits.check_values(shape, "The mask")
        exposure = range(coding.first_pattern, coding.first_pattern + frames)
        patterns = seeded_sequence(coding.mask_kind, shape, self.seed, self.density, self.feature, exposure)
        if self.density and (actual := self._density(frames)) and actual != self.density:
            self.invocation.say(describe_rounding(frames, self.density, actual))
        seeded = Stack.of(patterns, "the seeded mask")
        return select_masks(seeded, frames, coding.first_pattern, coding.sequence_length)

    def _on_sensor(self, images: Floats, size: tuple[int, int], label: str, outside: float) -> Floats:
        """Place calibration images on the whole sensor, since a file may cover only the profile's region."""
        if images.shape[-2:] == size:
            return images
        x, y, width, height = self.profile.sensor.roi or (0, 0, 0, 0)
        if images.shape[-2:] != (height, width) or y + height > size[0] or x + width > size[1]:
            rows, columns = images.shape[-2:]
            raise ScitoolError(
                f"{label} has images of {rows}x{columns} (rows x columns), but the frames are {describe_shape(size)}. "
                + (
                    "Use this sensor's own files."
                    if self.profile.sensor.size
                    else f"Fit the frames to it with --size {columns}x{rows}."
                )
            )
        whole = np.full((*images.shape[:-2], *size), outside, np.float32)
        whole[..., y : y + height, x : x + width] = images
        return whole

    def _fitted(self, frames: Stack, size: tuple[int, int]) -> Stack:
        if self.profile.sensor.order and not frames.is_colour:
            raise ScitoolError(f"{frames.label} is gray, and a Bayer sensor needs colour frames. Leave out --bayer.")
        if frames.is_colour and not self.profile.sensor.order:
            frames = frames.map(to_gray, frames.size)
        if frames.size == size:
            return frames
        self.invocation.say(
            f"{frames.label} is {frames.size[1]}x{frames.size[0]}: its middle is scaled to {size[1]}x{size[0]}."
        )
        zoom = max(size[0] / frames.size[0], size[1] / frames.size[1])
        kept = [max(1, round(side / zoom)) for side in size]
        middle = tuple(
            slice((whole - part) // 2, (whole - part) // 2 + part)
            for whole, part in zip(frames.size, kept, strict=True)
        )

        def fit(chunk: Array) -> Array:
            interpolation = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
            return np.stack(
                [cv2.resize(as_floats(frame[middle]), size[::-1], interpolation=interpolation) for frame in chunk]
            )

        return frames.map(fit, (*size, *frames.shape[3:]))
