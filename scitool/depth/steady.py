"""Steady metres through a video. A network's scale wavers from frame to frame, far more than its shapes do."""

from dataclasses import dataclass

import cv2
import numpy as np

from scitool.camera.bayer import to_gray
from scitool.camera.detail import correlation
from scitool.core.arrays import Array, Floats, as_floats

_AREA, _LEAST_SIDE = 160 * 120, 32  # Motion is judged at this size, where noise has mostly averaged away.
_SAME_SHOT = 0.75  # The correlation of two frames, once they are moved onto each other.
_LEAST_CHANGE, _CHANGE_PER_NOISE = 0.02, 1.5
_KEPT_WHERE_STILL = 0.94  # How much of the last frame's depth is kept where nothing has changed.
_KEPT_WHEN_MOVING = 0.65  # The same for the scale, when the camera moves. More would lag behind a real approach.
_STILL_SHARE = 0.5  # Of the picture, from which the camera counts as still.


@dataclass(frozen=True)
class Change:
    """A change says how a frame differs from the one before, at a small size."""

    stillness: Array  # 1 where nothing changed, falling to 0.
    flow: Array  # Where each pixel was.


class Steadier:
    """A steadier smooths a video's depth over time. Call `compare` with each frame, then `steady` with its depth."""

    def __init__(self) -> None:
        self._picture: Floats | None = None
        self._log_depth: Array | None = None

    def compare(self, rgb: Floats, is_first: bool = False) -> Change | None:
        """Return how a frame differs from the one before, or None if it starts a video or a new shot."""
        zoom = (_AREA / (rgb.shape[0] * rgb.shape[1])) ** 0.5
        size = [max(round(side * zoom), _LEAST_SIDE) for side in rgb.shape[1::-1]]
        small = cv2.resize(to_gray(rgb), size, interpolation=cv2.INTER_AREA)
        before, now = self._picture, as_floats(0.4 * small / (small.mean() + 1e-6))  # Flicker is no change.
        self._picture = now
        if is_first or before is None or before.shape != now.shape:
            return None
        difference = now - before
        noise = 1.48 * float(np.median(np.abs(difference - cv2.blur(difference, (3, 3)))))
        lasting = cv2.dilate(np.abs(cv2.blur(difference, (5, 5))), np.ones((5, 5)))
        stillness = cv2.blur((2 - lasting / max(_LEAST_CHANGE, _CHANGE_PER_NOISE * noise)).clip(0, 1), (3, 3))
        smooth = [(255 * cv2.blur(each, (3, 3)).clip(0, 1)).astype(np.uint8) for each in (now, before)]
        estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        flow = estimator.calc(smooth[0], smooth[1], np.zeros((*now.shape, 2), np.float32))
        is_same_shot = stillness.mean() > _STILL_SHARE or correlation(_moved(smooth[1], flow), smooth[0]) > _SAME_SHOT
        return Change(stillness, flow) if is_same_shot else None

    def steady(self, log_depth: Array, change: Change | None) -> Array:
        """Return a frame's log depth, averaged with the earlier frames' where the picture has not changed.

        What moves keeps its own shape, and only shares the whole frame's correction of scale.
        """
        if change and self._log_depth is not None:
            size = change.stillness.shape[::-1]
            before, now = (
                cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in (self._log_depth, log_depth)
            )
            is_still = change.stillness > 0.5
            if is_still.mean() > _STILL_SHARE:
                still = cv2.resize(change.stillness, log_depth.shape[::-1])
                pull = still * (self._log_depth - log_depth) + (1 - still) * np.median((before - now)[is_still])
                log_depth = log_depth + _KEPT_WHERE_STILL * pull
            else:
                log_depth = log_depth + _KEPT_WHEN_MOVING * np.median(_moved(before, change.flow) - now)
        self._log_depth = log_depth
        return log_depth


def is_same_view(first: Floats, second: Floats) -> bool:
    """Return whether two pictures could follow each other with no cut."""
    steadier = Steadier()
    steadier.compare(first)
    return steadier.compare(second) is not None


def _moved(image: Array, flow: Array) -> Array:
    places = np.dstack(np.meshgrid(*(np.arange(side) for side in image.shape[::-1]))) + flow
    return cv2.remap(
        image, as_floats(places[..., 0]), as_floats(places[..., 1]), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
