"""Finding the bars around a scene, as in a letterboxed video. A network would take them for something near."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from scitool.core.arrays import Array, Floats

# Levels are shares of white.
_BLACK = 0.12  # Video's black is 0.063.
_MOST_NOISE = 0.05  # How far a bar's pixels lie from its colour on average.
_RINGING = 0.025  # What compression adds to that beside the scene's edge.
_LEVEL = 0.004  # One level of 255.
_STEP_OVER_BAR = 3
_BLUR = 2  # Lines on each side of an edge that scaling may have mixed.
# Widths are shares of the picture's side. A thin pale frame is left, since the training rooms have one.
_LEAST_BLACK_WIDTH, _LEAST_OTHER_WIDTH, _LEAST_SCENE = 0.005, 0.03, 0.1
_SAMPLES, _RUN = 256, 16  # Of each line; and of those, how many are averaged to tell shading from noise.


class Box(NamedTuple):
    """A box is a rectangle of pixels."""

    x: int
    y: int
    width: int
    height: int

    @property
    def slices(self) -> tuple[slice, slice]:
        """These are its rows and its columns."""
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)


def find_scene(picture: Floats, white: float) -> Box | None:
    """Return the part of a picture that is inside its bars, or None if it has none.

    A bar is flat, and ends in a sharp, straight edge. A dark background around an object has no such edge.
    """
    values, white = np.atleast_3d(picture), white if white > 0 else 1
    height, width = values.shape[:2]
    # An edge is judged only beside the scene, so the flat margins of the other axis are left out.
    (top, bottom), (left, right) = (
        [_Side(each, white).flat_lines for each in (lines, lines[::-1])] for lines in (values, values.swapaxes(0, 1))
    )
    if top + bottom >= height or left + right >= width:
        return None
    rows, columns = values[:, left : width - right], values[top : height - bottom].swapaxes(0, 1)
    (top, bottom), (left, right) = _bars(rows, white), _bars(columns, white)
    return Box(left, top, width - left - right, height - top - bottom) if top or bottom or left or right else None


class _Side:
    """This is a picture as seen from one side: lines of (count, length, channels), the outermost first."""

    def __init__(self, lines: Array, white: float) -> None:
        self._lines, self._white = lines[:, :: 1 + lines.shape[1] // _SAMPLES], white
        self.colour = np.median(self._lines[0], 0) / white
        self.is_black = self.colour.max() <= _BLACK
        self.noise, self.flat_lines = float(self.gaps(0, 1).mean()), 0
        while self.noise <= _MOST_NOISE and self.flat_lines < len(lines):
            is_flat = self.gaps(self.flat_lines, self.flat_lines + _RUN).mean(1) <= 1.5 * self.noise + _RINGING
            self.flat_lines += int(is_flat.cumprod().sum())
            if not is_flat.all():
                break

    def gaps(self, start: int, stop: int) -> Array:
        """Return how far each pixel of these lines is from the colour of the outermost."""
        return np.abs(self._lines[start:stop] / self._white - self.colour).mean(2)

    def bar(self) -> int:
        """Return the width of the bar on this side, or 0."""
        if not 0 < self.flat_lines < len(self._lines) - _BLUR:
            return 0
        gaps = self.gaps(0, self.flat_lines + _BLUR + 1)
        means, medians = gaps.mean(1), np.median(gaps, 1)
        steps = np.diff(means)[: self.flat_lines + 1]
        least = max(2, len(self._lines) * (_LEAST_BLACK_WIDTH if self.is_black else _LEAST_OTHER_WIDTH))
        # The edge is the largest step. Beside a dark part of the scene, it is only the first.
        for width in (1 + int(steps.argmax()), 1 + int((steps > _LEVEL).argmax())):
            has_edge = medians[width + _BLUR - 1] > _STEP_OVER_BAR * means[max(width - _BLUR - 1, 0)] + _LEVEL
            if width >= least and has_edge and self._is_plain(width // 2):
                return width
        return 0

    def _is_plain(self, count: int) -> bool:
        """Return whether the outer lines hold only noise. A dark curtain or a post has shading too."""
        gaps = self._lines[:count] / self._white - self.colour
        shading = uniform_filter1d(gaps, _RUN, axis=1)
        return bool(np.abs(shading).mean() <= 0.4 * np.abs(gaps - shading).mean() + _LEVEL)

    def mirrors(self, other: "_Side", width: int) -> bool:
        """Return whether this side has the other's bar too, where a caption or a dark scene hides its edge."""
        if width < 1 or np.abs(self.colour - other.colour).max() > _RINGING:
            return False
        own, others = (np.median(each.gaps(0, max(width - _BLUR, 1)), 1).mean() for each in (self, other))
        return bool(own <= 1.5 * others + _LEVEL)


def _bars(lines: Array, white: float) -> tuple[int, int]:
    """Return the widths of the bars before and after the scene, along the first axis."""
    first, last = _Side(lines, white), _Side(lines[::-1], white)
    before, after = first.bar(), last.bar()
    if not before and first.mirrors(last, after):
        before = after
    if not after and last.mirrors(first, before):
        after = before
    if abs(before - after) > _BLUR:  # Alone, a flat band that is not black may be a sky or a backdrop.
        before, after = before * first.is_black, after * last.is_black
    is_scene_left = len(lines) - before - after >= max(2, _LEAST_SCENE * len(lines))
    return (int(before), int(after)) if is_scene_left else (0, 0)
