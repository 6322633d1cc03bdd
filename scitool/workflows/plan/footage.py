"""The part of some footage that a plan is made on."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from scitool.analysis.video_metrics import peak_holding
from scitool.camera.bayer import to_gray
from scitool.camera.stack import Stack
from scitool.core.arrays import Floats, as_floats
from scitool.core.errors import ScitoolError

USUAL_FRAMES = 32
_VALUES = USUAL_FRAMES * 192**2  # For each row. The default method then takes about a minute over 24 rows.
_SMALLEST, _LEAST_SIDE, _PAIRS = 11, 64, 24


@dataclass(frozen=True)
class Excerpt:
    """An excerpt holds the frames that are filmed. The first `scored` of them are those that every rig is scored on."""

    frames: Floats
    scored: int
    start: int
    box: tuple[int, int, int, int]  # x, y, width and height.
    white: float


def frames_needed(scored: int, counts: list[int]) -> int:
    """Return how many frames give whole snapshots of each of these lengths that cover the scored ones."""
    return max(math.ceil(scored / each) * each for each in counts)


def busiest_part(footage: Stack, counts: list[int], white: float | None, colour: bool) -> Excerpt:
    """Cut out the time and place where the footage changes most. Nothing is rescaled, so the motion keeps its speed."""
    if len(footage) < max(counts):
        raise ScitoolError(
            f"{footage.label} has {len(footage)} frames, too few for {max(counts)} in a snapshot. "
            f"Use a longer source, or give --frames of at most {len(footage)}."
        )
    if min(footage.size) < _SMALLEST:
        raise ScitoolError(f"{footage.label} is too small to score. Give frames of at least {_SMALLEST} pixels a side.")
    if colour and not footage.is_colour:
        raise ScitoolError(f"{footage.label} is gray, and a Bayer sensor needs colour frames. Use a gray sensor.")
    scored = min(max(USUAL_FRAMES, *counts), *(len(footage) // each * each for each in counts))
    needed, (height, width) = frames_needed(scored, counts), footage.size
    area = max(_VALUES // needed, _LEAST_SIDE**2)
    rows = min(height, max(math.isqrt(area), area // width))
    columns = min(width, area // rows)

    most, moment, corner, brightest = -1.0, 0, (0, 0), 0.0
    for number in footage.span(0, max(len(footage) - 1, 1)).sample(_PAIRS):
        pair = footage.read(number, number + 2)
        brightest = max(brightest, float(pair.max()))
        pair = to_gray(pair) if footage.is_colour else pair
        # Blurred, so that the source's own noise counts for little.
        change = np.square(cv2.blur(pair[-1] - pair[0], (3, 3)), dtype=float)
        sums = cv2.boxFilter(change, -1, (columns, rows), anchor=(0, 0))[: height - rows + 1, : width - columns + 1]
        if sums.max() > most:
            most, moment, corner = float(sums.max()), number, divmod(int(sums.argmax()), sums.shape[1])
    start, (y, x) = min(max(moment - scored // 2, 0), len(footage) - needed), corner
    cuts = [chunk[:, y : y + rows, x : x + columns].copy() for chunk in footage.span(start, start + needed).chunks()]
    frames = np.concatenate(cuts)
    brightest = max(brightest, float(frames.max()))
    if brightest <= 0:
        raise ScitoolError(f"{footage.label} is black. Use footage of the scene.")
    frames = to_gray(frames) if footage.is_colour and not colour else as_floats(frames)
    return Excerpt(frames, scored, start, (x, y, columns, rows), white or peak_holding(brightest) or brightest)
