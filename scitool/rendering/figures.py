"""Figures for a paper, whose text is real text and whose pixels are not smoothed: sheets of frames, and kymographs."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from scitool.core import limits
from scitool.core.arrays import Array, as_floats
from scitool.core.errors import ScitoolError
from scitool.io.formats.images import TIFF_ENDINGS
from scitool.io.formats.stored import UNSPACED
from scitool.rendering.overlays import scale_bar_for, time_text
from scitool.rendering.panels import Look, Panel, Range, shaded
from scitool.rendering.plots import save_figure
from scitool.rendering.tables import printable

VECTOR_ENDINGS = (".pdf", ".svg")
_CELL_INCHES, _MAX_COLUMNS = 1.5, 8


def _show(axes: Any, values: Array, ends: Range, look: Look, **placing: Any) -> Any:
    from matplotlib.colors import PowerNorm

    if values.ndim == 3:
        return axes.imshow(shaded(values, ends, look), interpolation="none", **placing)
    norm = PowerNorm(1 / look.gamma, *ends)  # One that clips would put ticks from past its range at the bar's ends.
    return axes.imshow(values.clip(*ends), look.colormap or "gray", norm, interpolation="none", **placing)


def write_sheet(path: Path, panels: list[Panel], ranges: list[Range], look: Look, shown: list[int]) -> None:
    """Write a sheet on which the frames run across, and each input has a row."""
    from matplotlib.figure import Figure

    bands = math.ceil(len(shown) / _MAX_COLUMNS)
    columns, (height, width) = math.ceil(len(shown) / bands), panels[0].stack.size
    cell_height = _CELL_INCHES * min(max(height / width, 0.3), 3)
    size = _CELL_INCHES * columns + 1.2, (cell_height * len(panels) + 0.3) * bands + 0.1
    figure = Figure(figsize=size, layout="compressed")
    grid = figure.subplots(bands * len(panels), columns, squeeze=False)
    for row, (panel, ends) in enumerate(zip(panels, ranges, strict=True)):
        cells = grid[row :: len(panels)].ravel()
        for axes, number in zip(cells, shown, strict=False):
            image = _show(axes, panel.stack.read(number, number + 1)[0], ends, look)
            axes.set(xticks=[], yticks=[])
            if row == 0:
                times = next((each.spacing.times_ms for each in panels if each.spacing.times_ms), None)
                title = time_text(times, number) if times and look.times else f"frame {panel.numbers[number]}"
                axes.set_title(title, fontsize="small")
        for axes in cells[len(shown) :]:
            axes.set_visible(False)
        for axes in cells[::columns]:
            axes.set_ylabel(printable(panel.label or ""), fontsize="small", parse_math=False)
        if look.scale_bar and panel.spacing.pixel_size_um:
            _add_scale_bar(cells[0], panel.stack.size[1], panel.spacing.pixel_size_um)
        if look.colormap and len(set(ranges)) > 1:
            figure.colorbar(image, ax=cells[columns - 1])
    if look.colormap and len(set(ranges)) == 1:
        figure.colorbar(image, ax=grid, aspect=12 * len(grid))
    save_figure(figure, path)


def _add_scale_bar(axes: Any, width: int, pixel_size_um: float) -> None:
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    length, text = scale_bar_for(width, pixel_size_um)
    style = {"color": "white", "size_vertical": width / 80, "fontproperties": {"size": "x-small"}, "pad": 0.3}
    bar = AnchoredSizeBar(axes.transData, length, text, "lower right", **style)
    bar.patch.set(facecolor="black", edgecolor="none", alpha=0.6)
    axes.add_artist(bar)


def _along(panel: Panel, line: list[int]) -> Array:
    """Sample each frame along a line, once a pixel and linearly interpolated, and return (T, points[, 3])."""
    from scipy.ndimage import map_coordinates

    x1, y1, x2, y2 = line
    height, width = panel.stack.size
    if max(x1, x2) >= width or max(y1, y2) >= height or (x1, y1) == (x2, y2):
        raise ScitoolError(
            f"The line {x1},{y1},{x2},{y2} has no length or leaves {panel.stack.label}, which is {width} wide and "
            f"{height} high. Give two points inside it, counted from 0."
        )
    places = np.linspace((y1, x1), (y2, x2), round(math.hypot(x2 - x1, y2 - y1)) + 1).T
    limits.check_values((len(panel.stack), places.shape[1]), "The kymograph")
    planes = (np.moveaxis(np.atleast_3d(frame), -1, 0) for frame in panel.stack.frames())
    rows = as_floats([[map_coordinates(plane, places, order=1, mode="nearest") for plane in each] for each in planes])
    return rows.swapaxes(1, 2) if panel.stack.is_colour else rows[:, 0]


def write_kymograph(path: Path, panels: list[Panel], ranges: list[Range], look: Look) -> None:
    """Write a kymograph, in which time runs down and the line across. A TIFF holds the values alone."""
    from matplotlib.figure import Figure

    assert look.kymograph
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", *VECTOR_ENDINGS, *TIFF_ENDINGS):
        raise ScitoolError(f"{path.name} cannot hold a kymograph, which is one picture. Use .png, .pdf, .svg or .tif.")
    kymographs = [_along(panel, look.kymograph) for panel in panels]
    if path.suffix.lower() in TIFF_ENDINGS:
        from scitool.io.formats import tiff_writer

        if len({each.ndim for each in kymographs}) > 1:
            raise ScitoolError("Gray and colour kymographs cannot share a TIFF. Export them one by one.")
        values = np.hstack(kymographs)
        tiff_writer.write_for_fiji(path, (1, *values.shape), [values], UNSPACED, display=ranges[0])
        return
    figure = Figure(figsize=(1.5 + 4 * len(panels), 4.5), layout="constrained")
    length = math.dist(look.kymograph[:2], look.kymograph[2:])
    all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, panel, values, ends in zip(all_axes, panels, kymographs, ranges, strict=True):
        size = panel.spacing.pixel_size_um
        step, (first, last, label) = (size or 1) * length / (values.shape[1] - 1 or 1), _time_axis(panel, look)
        extent = -step / 2, step * (values.shape[1] - 0.5), last, first
        image = _show(axes, values, ends, look, extent=extent, aspect="auto")
        axes.set(xlabel=f"distance along the line ({'µm' if size else 'pixels'})", ylabel=label)
        axes.set_title(printable(panel.label or ""), parse_math=False)
        if values.ndim == 2:
            figure.colorbar(image)
    save_figure(figure, path)


def _time_axis(panel: Panel, look: Look) -> tuple[float, float, str]:
    """Describe the time axis. Rows are evenly spaced, so frames with gaps between snapshots go by number."""
    times = panel.spacing.times_ms if look.times else None
    if times and len(times) > 1 and np.ptp(np.diff(times)) < 1e-3 * (times[1] - times[0]):
        half = (times[1] - times[0]) / 2
        return times[0] - half, times[-1] + half, "time (ms)"
    return panel.numbers[0] - panel.numbers.step / 2, panel.numbers[-1] + panel.numbers.step / 2, "frame"
