"""Pictures as a depth network takes them: what is white, which part is scene, and the focal length."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from scitool.camera.stack import Stack
from scitool.core.arrays import Array, Floats, as_floats
from scitool.core.errors import ScitoolError, warn
from scitool.core.wording import FOCAL_LENGTH_IN_PIXELS
from scitool.depth.borders import Box, find_scene
from scitool.depth.distances import Distance, check_places

_WIDEST_DEGREES, _WIDEST_USUAL_DEGREES = 140, 115


@dataclass(frozen=True)
class Picture:
    """A picture is a photograph or a frame of a video, with its white value and its focal length in pixels."""

    values: Floats  # (H, W), or (H, W, 3) in RGB
    white: float
    focal_px: float | None = None
    frame_number: int = 0  # In its video.
    scene: Box | None = None  # The part inside its bars, if it has any.

    def rgb(self, size: tuple[int, ...] | None = None) -> Floats:
        """Return the picture as RGB from 0 to 1, scaled to `size` if that is given."""
        image = resized(self.values, size or self.values.shape[:2]) / np.float32(self.white if self.white > 0 else 1)
        return as_floats((image if image.ndim == 3 else np.dstack([image] * 3)).clip(0, 1))


@dataclass(frozen=True)
class Footage:
    """Footage is one picture or a video, with what is known of all its frames."""

    stack: Stack
    white: float
    focal_px: float | None
    scene: Box | None

    @classmethod
    def of(cls, stack: Stack, focal_px: float | None, distances: Iterable[Distance] = ()) -> "Footage":
        """Read a stack through, for its white and its bars. Known distances must lie in its scene."""
        brightest, white = np.full(stack.shape[1:], -np.inf, np.float32), -math.inf
        for frame in stack.frames():
            np.maximum(brightest, frame, out=brightest)  # A bar is in every frame, so a dark moment makes none.
            white = max(white, white_of([frame]))
        if scene := find_scene(brightest, white):
            white = white_of(frame[scene.slices] for frame in stack.frames())
        check_places(distances, stack.size, scene, stack.label)
        return cls(stack, white, focal_px, scene)

    def pictures(self) -> Iterator[Picture]:
        """Yield the frames in order."""
        for number, frame in enumerate(self.stack.frames()):
            yield Picture(frame, self.white, self.focal_px, number, self.scene)


def white_of(frames: Iterable[Floats]) -> float:
    """Return the value that counts as white: the highest 99.9th percentile, so that a hot pixel has no effect."""
    return max(float(np.percentile(frame[:: 1 + len(frame) // 256], 99.9) or frame.max()) for frame in frames)


def resized(image: Array, size: tuple[int, ...]) -> Array:
    """Return an image scaled to these rows and columns, averaging where it shrinks."""
    shrinks = size[0] * size[1] < image.shape[0] * image.shape[1]
    return cv2.resize(image, (size[1], size[0]), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def check_focal_length(focal_px: float, size: tuple[int, ...], subject: str) -> None:
    """Refuse a focal length that gives an impossible field of view, and warn of one that gives a rare one."""
    degrees = 2 * math.degrees(math.atan(max(size) / 2 / focal_px))
    remedy = (
        f"Is it in millimetres? {FOCAL_LENGTH_IN_PIXELS}: on a 36 mm sensor, {focal_px * max(size) / 36:.0f} pixels."
    )
    if degrees > _WIDEST_DEGREES:
        raise ScitoolError(
            f"A focal length of {focal_px:g} pixels gives {subject} a field of view of {degrees:.0f}°, which no lens "
            f"without strong distortion has. {remedy}"
        )
    if degrees > _WIDEST_USUAL_DEGREES:
        warn(f"A focal length of {focal_px:g} pixels is a field of view of {degrees:.0f}°, which is rare. {remedy}")
