"""A capture: the sensor's images, the masks that coded them, and what corrects them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import numpy as np

from scitool.camera import bayer
from scitool.camera.coding import Masks
from scitool.camera.local_fit import expected_from_patterns
from scitool.camera.noise_model import NoiseModel
from scitool.camera.stack import Stack
from scitool.camera.timing import Timing
from scitool.core.arrays import Array, Floats, as_floats
from scitool.core.errors import ScitoolError, warn

MIN_SIDE = 2
DEAD_RESPONSE = 0.05  # Of a typical pixel's.
_SAMPLE_SNAPSHOTS = 8
_MAX_FLAT = 10
_STUCK_OVER_SCATTER, _MOST_DARK_NEARBY = 8, 0.3
_LEAST_UNEXPLAINED = 0.5  # Of the light that a stuck pixel lacks.


class Exposure(NamedTuple):
    """An exposure is a corrected measurement with its mask. Both are zero at pixels that are left out."""

    meas: Floats
    mask: Floats
    saturated: int


@dataclass(frozen=True)
class Camera:
    """A camera holds the masks that coded a capture's images, and all that corrects those images."""

    masks: Masks
    bayer: str | None = None
    dark: Floats | float = 0.0
    flat: Floats | None = None
    saturation: float | None = None
    dead: Array | None = None
    noise: NoiseModel | None = None  # Of the raw images, where the profile describes the sensor.

    @property
    def dead_count(self) -> int:
        """Return how many pixels are always left out."""
        return 0 if self.dead is None else int(self.dead.sum())

    def planes(self, image: Array) -> list[Array]:
        """Split an image into views in which neighbours have one colour. A gray image is its only plane."""
        return bayer.split(image, self.bayer) if self.bayer else [image]

    def with_flat(self, flat: Floats, subject: str) -> "Camera":
        """Return the camera with this flat field. Pixels that hardly respond to it are marked as dead."""
        if not (flat > 0).any():
            raise ScitoolError(
                f"{subject} has no value above zero. Use a capture of uniform light, less the dark frame."
            )
        typical = float(np.median(flat[flat > 0]))
        if typical > _MAX_FLAT:
            warn(f"{subject} is near {typical:.4g}, so the frames will be that much smaller. Scale it to be near 1.")
        dead = flat < DEAD_RESPONSE * typical
        return replace(self, flat=as_floats(np.where(dead, 1, flat)), dead=dead)

    def left_out(self, raw: Floats) -> Array | None:
        """Mark the dead pixels, and those that are saturated in this image. Return None if there can be none."""
        if self.saturation is None:
            return self.dead
        return raw >= self.saturation if self.dead is None else self.dead | (raw >= self.saturation)

    def correct(self, raw: Floats, snapshot: int) -> Exposure:
        """Take off the dark frame, divide by the flat field, and close the mask where pixels are left out."""
        meas, mask = raw - self.dark if np.any(self.dark) else raw, self.masks.of(snapshot)
        if self.flat is not None:
            meas = meas / self.flat
        left_out = self.left_out(raw)
        saturated = 0 if left_out is None else int(left_out.sum()) - self.dead_count
        if left_out is not None and left_out.any():
            meas, mask = meas * ~left_out, mask * ~left_out
        return Exposure(as_floats(meas), as_floats(mask), saturated)


@dataclass(frozen=True)
class Capture:
    """A capture is a stack of raw images, with the camera that took them."""

    raw: Stack
    camera: Camera
    timing: Timing = field(default_factory=Timing)
    adjacent_patterns: Sequence[Floats] = ()  # Those of the mask's file just before and after the ones in use.

    def __post_init__(self) -> None:
        smallest = MIN_SIDE * (2 if self.camera.bayer else 1)
        if min(self.raw.size) < smallest:
            raise ScitoolError(f"{self.raw.label} is too small. Give at least {smallest} pixels a side.")

    def __len__(self) -> int:
        return len(self.raw)

    def exposure(self, snapshot: int) -> Exposure:
        """Read one snapshot and correct it."""
        return self.camera.correct(self.raw.read(snapshot, snapshot + 1)[0], snapshot)

    def sample(self, count: int = _SAMPLE_SNAPSHOTS) -> list[int]:
        """Choose snapshots that stand for the whole capture, whichever range is being reconstructed."""
        return self.raw.sample(min(count, len(self)))

    def with_stuck_pixels_found(self) -> "Capture":
        """Mark as dead each pixel that stays dark in every sampled snapshot, by far more than noise or motion would."""
        always_dark, (ever_lit, ever_open) = np.ones(self.raw.size, bool), np.zeros((2, *self.raw.size), bool)
        missing, scatter, total = np.zeros((3, *self.raw.size), np.float32)
        for meas, mask, _ in map(self.exposure, self.sample()):
            light = mask.sum(0)
            brightness = meas / np.maximum(light, 0.1 * light.mean() + 1e-12)
            expected = np.empty_like(meas)
            for around, plane in zip(self.camera.planes(expected), self.camera.planes(brightness), strict=True):
                around[...] = cv2.medianBlur(as_floats(plane), 3)
            expected *= light
            lit = expected > 0.2 * max(float(expected.mean()), 0)
            always_dark &= ~lit | (meas < DEAD_RESPONSE * expected)
            ever_lit |= expected > 0.5 * max(float(expected.mean()), 0)
            ever_open |= light > 0
            missing += expected - meas
            total += meas
            scatter += np.square(expected - meas)
        is_clear = missing > _STUCK_OVER_SCATTER * cv2.blur(np.sqrt(scatter), (11, 11))
        # Where light is so dim that many pixels count no photon, one more proves nothing.
        is_rare = cv2.blur(as_floats(always_dark & ever_open), (5, 5)) < _MOST_DARK_NEARBY
        stuck = always_dark & ever_lit & is_clear & is_rare
        if stuck.any():  # Under a strobe, a good pixel stays dark if it is closed in the frames that are lit.
            masks = self.camera.masks
            opened = masks.of(0) if masks.is_fixed else as_floats(sum(map(masks.of, self.sample())))
            due = expected_from_patterns(total, opened, stuck, 2 if self.camera.bayer else 1)
            stuck[stuck] = due - total[stuck] > _LEAST_UNEXPLAINED * missing[stuck]
        dead = stuck if self.camera.dead is None else stuck | self.camera.dead
        return replace(self, camera=replace(self.camera, dead=dead))
