"""Overlapping tiles, blended so that no seam shows."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from scitool.core.allocator import release_free_memory
from scitool.core.arrays import Floats

Window = tuple[slice, slice]
_EDGE = 6  # Pixels.


def _spans(length: int, longest: int, overlap: int, multiple: int) -> list[slice]:
    """Return the fewest equal spans that cover `length`, each starting and ending on a multiple."""
    if length <= longest:
        return [slice(0, length)]
    count = math.ceil((length - overlap) / (longest - overlap))
    cells = (length - overlap) // multiple
    starts = [cells * index // count * multiple for index in range(count + 1)]
    return [slice(start, following + overlap) for start, following in itertools.pairwise(starts)]


def _taper(span: slice, length: int, overlap: int) -> Floats:
    """Return weights that sum to 1 with the neighbour's. A tile's outermost pixels count for almost nothing."""
    position = np.clip(((np.arange(overlap) + 0.5) / overlap - 0.5) * 1.5 + 0.5, 0, 1)
    ramp = np.sin(position * np.pi / 2) ** 2
    weights = np.ones(span.stop - span.start, np.float32)
    if span.start > 0:
        weights[:overlap] *= ramp
    if span.stop < length:
        weights[-overlap:] *= ramp[::-1]
    return weights


def solve_in_tiles(
    solve: Callable[[Window], Floats], shape: tuple[int, ...], side: int, overlap: int, multiple: int
) -> Floats:
    """Fill (B, H, W[, 3]) from tiles of at most `side`, which is at least three overlaps.

    H, W, `side` and `overlap` are multiples of `multiple`, and so are the edges of every window.
    """
    height, width = shape[1:3]
    windows = list(itertools.product(*(_spans(length, side, overlap, multiple) for length in (height, width))))
    if len(windows) == 1:
        return solve((slice(0, height), slice(0, width)))
    frames = np.zeros(shape, np.float32)
    for rows, columns in windows:
        weights = np.outer(_taper(rows, height, overlap), _taper(columns, width, overlap))
        frames[:, rows, columns] += solve((rows, columns)) * weights.reshape(weights.shape + (1,) * (len(shape) - 3))
    release_free_memory()  # Checking and previewing frames this large need room of their own.
    return frames


def away_from_edges(height: int, width: int) -> Floats:
    """Return weights that fall to 0 at the picture's edges, where a solve with an added margin is the worse."""
    down, across = (np.minimum(np.arange(n), np.arange(n)[::-1]).clip(max=_EDGE) / _EDGE for n in (height, width))
    return np.outer(down, across).astype(np.float32)
