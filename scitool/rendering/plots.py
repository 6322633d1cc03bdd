"""Plots of scores, traces and calibrations, drawn with Matplotlib."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scitool.core.arrays import Array
from scitool.core.errors import warn
from scitool.rendering.tables import printable

PLOT_ENDINGS = (".png", ".pdf", ".svg")
_MAX_TRACES, _TRACES_A_COLUMN = 24, 8
_GAP = 1.5  # Frame intervals.
Curve = Sequence[tuple[float, float]]


def plot_curves(path: Path, panels: Mapping[str, Mapping[str, Curve]], x_label: str) -> None:
    """Plot a panel for each y label, one above another, with a line in it for each name."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(7, 0.6 + 2.4 * len(panels)), layout="constrained")
    all_axes = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (y_label, curves) in zip(all_axes, panels.items(), strict=True):
        lines = [axes.plot([x for x, _ in curve], [y for _, y in curve], marker=".")[0] for curve in curves.values()]
        axes.set_ylabel(y_label)
        axes.grid(alpha=0.3)
        for text in axes.legend(lines, list(curves), fontsize="small").get_texts():
            text.set_parse_math(False)  # Names are file names, where $ is only a character.
    all_axes[-1].set_xlabel(x_label)
    all_axes[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    save_figure(figure, path)


def save_figure(figure: Any, path: Path, dpi: int = 130) -> None:
    """Save a figure so that its text can still be edited, in PDF and SVG alike."""
    import matplotlib

    with matplotlib.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):
        figure.savefig(path, dpi=dpi)


def plot_traces(
    path: Path, names: list[str], times: Array, values: Array, errors: Array, x_label: str, y_label: str
) -> None:
    """Plot each region's trace in a panel of its own, with a band of two standard errors."""
    if len(times) > 1:  # No line crosses the dead time between exposures.
        gaps = 1 + np.flatnonzero(np.diff(times) > _GAP * np.diff(times).min())
        times, values, errors = (np.insert(each.astype(float), gaps, np.nan, 0) for each in (times, values, errors))
    figure, panels = _panels(names)
    for axes, value, error in zip(panels, values.T, errors.T, strict=False):
        axes.fill_between(times, value - 2 * error, value + 2 * error, alpha=0.25, linewidth=0)
        axes.plot(times, value, marker="." if len(times) < 100 else None, linewidth=1)
    figure.supxlabel(x_label, fontsize="medium")
    figure.supylabel(f"{y_label}, ±2 standard errors" if len(panels) > 1 else y_label, fontsize="medium")
    save_figure(figure, path)


def plot_spectra(
    path: Path, names: list[str], frequencies: Array, amplitudes: Array, floors: Array, x_label: str, y_label: str
) -> None:
    """Plot each trace's amplitude spectrum in a panel of its own, over its noise floor."""
    figure, panels = _panels(names)
    for axes, amplitude, floor in zip(panels, amplitudes.T, floors.T, strict=False):
        axes.fill_between(frequencies, 0, floor, color="0.8", linewidth=0, label="noise floor")
        axes.plot(frequencies, amplitude, linewidth=1)
        axes.set_ylim(bottom=0)
    panels[0].legend(fontsize="small", frameon=False)
    figure.supxlabel(x_label, fontsize="medium")
    figure.supylabel(y_label, fontsize="medium")
    save_figure(figure, path)


def _panels(names: list[str]) -> tuple[Any, list[Any]]:
    """Return a figure, and in it a titled panel for each of the first names."""
    from matplotlib.figure import Figure

    if len(names) > _MAX_TRACES:
        warn(f"The plot shows the first {_MAX_TRACES} of the {len(names)} traces.")
    count = min(len(names), _MAX_TRACES)
    columns = math.ceil(count / _TRACES_A_COLUMN)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(3 + 4 * columns, 1.4 + 1.1 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, squeeze=False).T.ravel()
    for axes, name in zip(panels, names[:count], strict=False):
        axes.set_title(printable(name), loc="left", fontsize="small", pad=2, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    for axes in panels[count:]:
        axes.set_visible(False)
    return figure, list(panels[:count])


def plot_plan(path: Path, panels: Mapping[str, Mapping[str, Curve]], references: Mapping[str, Curve]) -> None:
    """Plot PSNR against the frames in a snapshot: a panel for each title, with its named curves and one dashed one."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3 + 3.2 * len(panels), 3.8), layout="constrained")
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, curves) in zip(all_axes, panels.items(), strict=True):
        for name, curve in curves.items():
            axes.plot(*zip(*curve, strict=True), marker="o", label=name)
        counts, scores = zip(*references[title], strict=True)
        axes.plot(counts, scores, "k--", marker="x", label="ordinary camera")
        axes.set_xscale("log")
        axes.set_xticks(counts, list(map(str, counts)))
        axes.set_xticks([], minor=True)
        axes.set(title=title, xlabel="frames in a snapshot")
        axes.grid(alpha=0.3)
    all_axes[0].set_ylabel("PSNR (dB)")
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside right center", fontsize="small")
    save_figure(figure, path)


def plot_calibration(
    path: Path,
    *,
    pattern: Array,
    transmissions: Array,
    contrast: float,
    flat_field: Array,
    dead: Array,
    saturated: Array,
) -> None:
    """Plot a calibration's first pattern, its transmissions, its flat field and its unusable pixels."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 8), layout="constrained")
    middle, histogram, flat, unusable = figure.subplots(2, 2).ravel()
    figure.colorbar(middle.imshow(pattern, "gray", vmin=0, vmax=1))
    middle.set_title("First pattern, middle")
    histogram.hist(transmissions.ravel(), 100, (0, 1.2))
    histogram.set(title=f"Contrast {contrast:.2f}", xlabel="transmission", yticks=[])
    figure.colorbar(flat.imshow(flat_field, "viridis", vmin=0))
    flat.set_title("Flat field")
    unusable.imshow(1 - np.dstack([dead, dead | saturated, saturated]).astype(np.float32))
    unusable.set_title(f"Dead (blue) {dead.mean():.2%}, saturated (red) {saturated.mean():.2%}")
    figure.savefig(path, dpi=110)
