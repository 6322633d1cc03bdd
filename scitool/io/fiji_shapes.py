"""The pixels that ImageJ and Fiji count as inside a region: those whose centres it holds.

ImageJ's whole coordinates are at the corners of pixels.
"""

from typing import Any

import numpy as np
from roifile import ROI_OPTIONS, ROI_TYPE

from scitool.core.arrays import Array

_CURVE_POINTS = 32  # For each Bezier curve of a composite region.
_MIN_SPLINE_POINTS = 100
_MOVE, _CLOSE = 0, 4
_POINTS_IN_SEGMENT = {_MOVE: 1, 1: 1, 2: 2, 3: 3, _CLOSE: 0}  # Java's path: move, line, quadratic, cubic, close.


def area_of(shape: Any, size: tuple[int, int]) -> Array | None:
    """Return the flat indices of one of roifile's shapes in frames of this size, or None for a line or a point."""
    if shape.composite:
        return _filled(_path_outlines(shape.multi_coordinates), size)
    if shape.roitype in (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED):
        knots = np.asarray(shape.coordinates(), float)
        return _filled([_spline_through(knots) if shape.options & ROI_OPTIONS.SPLINE_FIT else knots], size)
    if shape.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        return None
    # ImageJ measures these two in their whole-pixel bounds, even if they were drawn between pixels.
    width, height = shape.right - shape.left, shape.bottom - shape.top
    corner = (
        (width, height) if shape.roitype == ROI_TYPE.OVAL else np.minimum(shape.rounded_rect_arc_size, (width, height))
    )
    (top, bottom), (left, right) = np.clip([[shape.top, shape.bottom], [shape.left, shape.right]], 0, np.c_[list(size)])
    rows, columns = np.mgrid[top:bottom, left:right]
    inside = np.ones(rows.shape, bool)
    if all(corner):
        across = np.abs(2 * columns + 1 - shape.left - shape.right) - (width - corner[0])
        down = np.abs(2 * rows + 1 - shape.top - shape.bottom) - (height - corner[1])
        inside = np.hypot(across.clip(0) / corner[0], down.clip(0) / corner[1]) <= 1
    return (rows * size[1] + columns)[inside]


def _spline_through(knots: Array) -> Array:
    """Return ImageJ's fitted outline: a closed cubic spline whose parameter grows by the root of each distance."""
    from scipy.interpolate import CubicSpline

    closed = np.vstack([knots, knots[:1]])
    steps = np.sqrt(np.hypot(*np.diff(closed, axis=0).T)).clip(0.001)
    places = np.concatenate([[0], np.cumsum(steps)])
    count = max(_MIN_SPLINE_POINTS, int(np.square(steps).sum() / 2))
    return CubicSpline(places, closed, bc_type="periodic")(np.linspace(0, places[-1], count))


def _path_outlines(path: Array) -> list[Array]:
    """Return the outlines of a composite region. roifile's own method refuses curves."""
    outlines: list[list[Array]] = []
    position = 0
    while position < len(path):
        kind = int(path[position])
        points = np.asarray(path[position + 1 :][: 2 * _POINTS_IN_SEGMENT[kind]], float).reshape(-1, 2)
        position += 1 + points.size
        if kind == _MOVE:
            outlines.append([points])
        elif kind != _CLOSE:
            outlines[-1].append(points if len(points) == 1 else _bezier(np.vstack([outlines[-1][-1][-1], points])))
    return [np.vstack(each) for each in outlines]


def _bezier(controls: Array) -> Array:
    share = np.linspace(0, 1, _CURVE_POINTS)[:, None, None]
    points = controls[None]
    while points.shape[1] > 1:
        points = (1 - share) * points[:, :-1] + share * points[:, 1:]
    return points[:, 0]


def _filled(outlines: list[Array], size: tuple[int, int]) -> Array:
    """Fill by the even-odd rule, row by row. A centre on an edge belongs to the area on its left, as in ImageJ."""
    starts = np.vstack(outlines)
    ends = np.vstack([np.roll(each, -1, axis=0) for each in outlines])
    first, last = np.clip([np.floor(starts[:, 1].min()), np.ceil(starts[:, 1].max())], 0, size[0]).astype(int)
    spans = [np.zeros(0, int)]
    for row in range(first, last):
        crosses = (starts[:, 1] < row + 0.5) != (ends[:, 1] < row + 0.5)
        (x0, y0), (x1, y1) = starts[crosses].T, ends[crosses].T
        crossings = np.sort(x0 + (row + 0.5 - y0) * (x1 - x0) / (y1 - y0))
        columns = np.floor(crossings + 0.5 + 1e-8).clip(0, size[1]).astype(int)
        spans += [row * size[1] + np.arange(left, right) for left, right in columns.reshape(-1, 2)]
    return np.concatenate(spans)
