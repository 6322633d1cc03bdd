"""Plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from scitool.core.arrays import Array

PLOT_ENDINGS = (".png", ".pdf", ".svg")
Curve = Sequence[tuple[float, float]]


def plot_curves(path: Path, panels: Mapping[str, Mapping[str, Curve]], x_label: str) -> None:
    """One panel for each y label, one above another, with one line for each name."""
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
    figure.savefig(path, dpi=130)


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
