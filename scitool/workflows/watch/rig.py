"""Setting up a watched camera from its first file, with nothing of that file left open."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scitool.camera.capture import Capture
from scitool.camera.profile import Profile
from scitool.camera.stack import Stack
from scitool.core.arrays import Floats, as_floats
from scitool.io.captures import open_capture
from scitool.io.discovery.source import Source
from scitool.io.records import ArrayFingerprint, Fingerprint
from scitool.workflows.watch.shots import Timeline


@dataclass(frozen=True)
class Rig:
    """A rig is what holds for all files of a watched folder. Its capture has the timeline's numbers, and no images."""

    capture: Capture
    timeline: Timeline
    profile: Profile  # With what the first file states filled in.
    stored_size: tuple[int, int]
    inputs: dict[str, ArrayFingerprint]  # The folder's has no hash yet.
    paths: list[Path]
    picked: str  # The axes that are selected from by the files' names.

    @classmethod
    def of(cls, first: Path, profile: Profile, picked: str) -> "Rig":
        """Open the mask, the dark frame and the flat field that go with this file."""
        timeline = Timeline(Source.open(str(first), profile.sensor, picked).container.stated.saved_every)
        opened = open_capture(str(first), profile, find_stuck_pixels=False, picked=picked)
        own, folder, numbers = opened.capture, first.parent, timeline.exposure_numbers
        capture = replace(
            own,
            raw=Stack.of(np.zeros((0, *own.raw.size)), str(folder)),
            camera=replace(own.camera, masks=replace(own.camera.masks, exposure_numbers=numbers)),
            timing=replace(own.timing, exposure_numbers=numbers, stamps_ms=None),
        )
        arrays = {role: each for role, each in opened.inputs.items() if role != "measurement"}
        files = {path: Fingerprint.of(path) for each in arrays.values() for path in (each.path, *each.parts)}
        inputs = {"measurement": ArrayFingerprint(path=str(folder.resolve()), sha256="", name="")}
        inputs |= {role: ArrayFingerprint.of_array(each, files) for role, each in arrays.items()}
        return cls(capture, timeline, opened.profile, opened.stored_size, inputs, opened.paths, picked)

    def cropped(self, image: Floats) -> Floats:
        """Return the profile's region of a stored image."""
        x, y, width, height = self.profile.sensor.roi or (0, 0, *image.shape[::-1])
        return as_floats(image[y : y + height, x : x + width])
