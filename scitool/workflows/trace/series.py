"""Traces as a table and as a plot."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from scitool.core.arrays import Array
from scitool.rendering import tables
from scitool.rendering.plots import plot_traces

_LABELS = {"brightness": "mean brightness", "dF/F": "ΔF/F", "displacement": "displacement"}
UNIT_WORDS = {"px": "pixels", "um": "µm", "": ""}


@dataclass(frozen=True)
class Series:
    """A series holds named traces of one quantity, with their standard errors. Both are (frames, names)."""

    names: list[str]
    values: Array
    errors: Array
    frames: range
    times_ms: list[float] | None
    quantity: Literal["brightness", "dF/F", "displacement"]
    unit: str  # px, um, or none.

    @property
    def label(self) -> str:
        """Return the quantity and its unit, for a plot's axis."""
        return _LABELS[self.quantity] + (f" ({UNIT_WORDS[self.unit]})" if self.unit else "")

    def write(self, path: Path) -> None:
        """Write a table with a row for each frame."""
        leading: dict[str, Sequence[float]] = {"frame": self.frames}
        leading |= {"time_ms": self.times_ms} if self.times_ms else {}
        write_pairs(path, leading, self.names, self.values, self.errors, "_error")

    def plot(self, path: Path) -> None:
        """Plot each trace in a panel of its own."""
        times, x_label = np.array(self.times_ms or self.frames), "time (ms)" if self.times_ms else "frame"
        plot_traces(path, self.names, times, self.values, self.errors, x_label, self.label)


def write_pairs(
    path: Path, leading: dict[str, Sequence[float]], names: list[str], first: Array, second: Array, suffix: str
) -> None:
    """Write CSV with the `leading` columns, and then two for each name, of which the second's ends in `suffix`."""

    def rows() -> Iterator[list[str | float]]:
        yield [*leading, *(f"{name}{end}" for name in names for end in ("", suffix))]
        for *start, one, other in zip(*leading.values(), first, second, strict=True):
            numbers = np.column_stack([one, other]).ravel()
            yield [*start, *("" if np.isnan(each) else float(f"{each:.6g}") for each in numbers)]

    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(tables.as_csv([row]) for row in rows())
