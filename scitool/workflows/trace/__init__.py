"""The workflow of `trace`: measure regions of a capture, and write their traces as a table and a plot."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scitool.analysis.traces import Traces
from scitool.camera.profile import Profile
from scitool.camera.regions import Region, rectangle
from scitool.core.arrays import as_floats
from scitool.core.errors import ScitoolError, warn
from scitool.io import formats
from scitool.io.captures import open_capture, snapshot_range
from scitool.io.outputs import check_outputs, staged
from scitool.io.region_files import read_regions
from scitool.pipeline.preparation import prepare
from scitool.pipeline.settings import Settings
from scitool.rendering import tables
from scitool.rendering.plots import PLOT_ENDINGS, plot_traces
from scitool.workflows.invocation import Invocation
from scitool.workflows.trace.measuring import measure

_LEAST_REST = 3  # Standard errors of one value. Nearer to zero, a resting brightness cannot be divided by.


@dataclass(frozen=True)
class Outcome:
    """A finished trace has written these files, with this many frames and regions in them."""

    written: list[Path]
    frames: int
    regions: int
    corrections: list[str]


@dataclass(frozen=True, kw_only=True)
class Tracing:
    """A tracing job says which regions and snapshots to measure, and where to write the traces."""

    invocation: Invocation
    profile: Profile
    settings: Settings
    labels: str | None
    rectangles: list[list[int]]
    snapshots: slice
    relative: bool
    output: Path | None
    plot: Path | None

    def run(self, spec: str) -> Outcome:
        """Trace the regions in the capture `spec`, and write the table and any plot."""
        opened = open_capture(spec, self.profile)
        regions, numbers = (
            self._regions(opened.capture.raw.size),
            snapshot_range(self.snapshots, len(opened.capture), spec),
        )
        outputs = self._outputs(spec)
        inputs = opened.paths + ([formats.split_spec(self.labels)[0]] if self.labels else [])
        check_outputs(outputs, inputs, self.invocation.force)
        prepared = prepare(opened.capture, self.settings)
        traces = measure(prepared, regions, numbers, self.settings.deflicker, show_progress=True)
        traces = _relative(traces, regions) if self.relative else traces
        per_snapshot, names = opened.capture.camera.masks.frames, [each.name for each in regions]
        frames = range(numbers.start * per_snapshot, numbers.stop * per_snapshot)
        times = opened.capture.timing.frame_times_ms(numbers, per_snapshot)
        with staged(*outputs, force=self.invocation.force) as (table, *plots):
            with table.open("w", encoding="utf-8", newline="") as file:
                file.writelines(tables.as_csv([row]) for row in _rows(traces, names, frames, times))
            for path in plots:
                labels = "time (ms)" if times else "frame", "ΔF/F" if self.relative else "mean brightness"
                plot_traces(path, names, np.array(times or frames), traces.values, traces.errors, *labels)
        return Outcome(outputs, len(frames), len(regions), prepared.corrections)

    def _regions(self, size: tuple[int, int]) -> list[Region]:
        """Return the regions from the label file and the rectangles, each with a name of its own."""
        regions = read_regions(self.labels, size) if self.labels else []
        regions += [rectangle(box, size) for box in self.rectangles]
        if not regions:
            raise ScitoolError("There is no region to trace. Give --labels FILE, or --region X,Y,W,H.")
        if (roi := self.profile.sensor.roi) and any(roi[:2]):
            warn(f"Regions count from the corner of the cropped frames, which is the sensor's x {roi[0]}, y {roi[1]}.")
        counts = Counter(each.name for each in regions)
        return [
            replace(each, name=f"{each.name}#{n}") if counts[each.name] > 1 else each
            for n, each in enumerate(regions, 1)
        ]

    def _outputs(self, spec: str) -> list[Path]:
        table = self.output or Path(f"{formats.split_spec(spec)[0].resolve().stem}.traces.csv")
        if table.suffix.lower() != ".csv":
            raise ScitoolError(f"{table} cannot hold traces. Use a name that ends in .csv.")
        if self.plot and self.plot.suffix.lower() not in PLOT_ENDINGS:
            raise ScitoolError(f"{self.plot} has no ending that a plot can have. Use {', '.join(PLOT_ENDINGS)}.")
        return [table, self.plot] if self.plot else [table]


def _relative(traces: Traces, regions: list[Region]) -> Traces:
    """Return the traces as (F - F0) / F0, where F0 is each trace's median."""
    rest, error = (
        np.ma.median(np.ma.masked_invalid(each), 0).filled(np.nan) for each in (traces.values, traces.errors)
    )
    if (is_dark := rest <= _LEAST_REST * error).any():
        name = regions[int(is_dark.argmax())].name
        warn(f"{is_dark.sum()} of the regions, such as {name}, rest too near zero for ΔF/F, and are left empty.")
    rest = np.where(is_dark, np.nan, rest)
    return replace(traces, values=as_floats(traces.values / rest - 1), errors=as_floats(traces.errors / rest))


def _rows(traces: Traces, names: list[str], frames: range, times: list[float] | None) -> Iterator[list[str | float]]:
    yield ["frame", *(["time_ms"] if times else []), *(f"{name}{end}" for name in names for end in ("", "_error"))]
    for row, frame in enumerate(frames):
        numbers = np.column_stack([traces.values[row], traces.errors[row]]).ravel()
        yield [
            frame,
            *(times[row : row + 1] if times else []),
            *("" if np.isnan(each) else float(f"{each:.6g}") for each in numbers),
        ]
