"""What an ideal sensor records of a scene. The command and the function both simulate through this."""

from collections.abc import Callable

import numpy as np

from scitool.camera import bayer
from scitool.camera.coding import Masks
from scitool.camera.forward import expose
from scitool.camera.stack import Stack
from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError


def whole_snapshots(frames: Stack, per_snapshot: int, tell: Callable[[str], None], wanted: int | None = None) -> Stack:
    """Return the frames of the first `wanted` snapshots, or of as many as there are."""
    count, left_over = divmod(len(frames), per_snapshot)
    if count < (wanted or 1):
        raise ScitoolError(
            f"{frames.label} has {len(frames)} frames, and {wanted or 1} x {per_snapshot} are needed. "
            f"Use a longer source, or fewer {'snapshots' if count else 'patterns'}."
        )
    if left_over and not wanted:
        tell(f"{left_over} of the {len(frames)} frames are left over after {count} x {per_snapshot}, and not used.")
    return frames.span(0, (wanted or count) * per_snapshot)


def exposures(truth: Stack, masks: Masks, order: str | None) -> Stack:
    """Return sum(mask * frames) for each snapshot. With a Bayer `order`, the truth is in RGB."""

    def exposure(number: int) -> Array:
        frames = truth.read(number * masks.frames, (number + 1) * masks.frames)
        light = expose(bayer.to_mosaic(frames, order) if order else frames, masks.of(number))
        if not np.isfinite(light).all():
            raise ScitoolError("The frames sum to more than float32 holds. Scale them down.")
        return light

    shape = (len(truth) // masks.frames, *truth.size)
    return Stack("the capture", shape, lambda start, stop: np.stack([exposure(each) for each in range(start, stop)]))
