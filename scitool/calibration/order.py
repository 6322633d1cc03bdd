"""Patterns that are rotated in time. Their sum is the same, but the frames then jump where the exposure began."""

import cv2
import numpy as np

from scitool.calibration.holdout import Solver
from scitool.calibration.sample import View

_BLUR = 3  # Pixels. Frames are judged where the mask has averaged away.
_CLEAR, _CLEAR_IF_ALONE = 1.3, 1.6  # The jump's size over that of any other step.
_ONE_SIDED = 0.5  # Motion brightens as much as it darkens. A jump that mostly does one is a light coming on.


def true_first_frame(views: list[View], solve: Solver) -> int:
    """Return the pattern that came first: 0, unless every snapshot's frames jump before one and the same frame."""
    if len(views[0].mask) < 4:
        return 0
    steps, sidedness = [], []
    for view in views:
        frames = solve(view.meas * view.kept, view.mask * view.kept)
        smooth = np.array([cv2.GaussianBlur(frame, (0, 0), _BLUR) for frame in frames])
        changes = (smooth - np.roll(smooth, 1, 0)).reshape(len(smooth), -1)
        squares = np.square(changes).sum(1) + 1e-20
        steps.append(squares / squares.mean())
        sidedness.append(np.abs((changes * np.abs(changes)).sum(1)) / squares)
    sizes = np.sqrt(np.mean(steps, 0))
    first = int(sizes.argmax())
    is_clear = sizes[first] > (_CLEAR if len(views) > 1 else _CLEAR_IF_ALONE) * np.delete(sizes, first).max()
    is_repeated = np.mean(np.argmax(steps, 1) == first) > 0.7
    return first if is_clear and is_repeated and np.mean(sidedness, 0)[first] < _ONE_SIDED else 0
