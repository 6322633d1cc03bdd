"""The workflow of `trace`: measure regions of a capture, and write their traces and spectra as tables and plots."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from scitool.analysis.traces import Traces
from scitool.camera.profile import Profile
from scitool.camera.regions import Region, rectangle
from scitool.camera.timing import Timing
from scitool.core.arrays import as_floats
from scitool.core.errors import ScitoolError, warn
from scitool.io import formats, table_records
from scitool.io.captures import OpenedCapture, open_capture, snapshot_range
from scitool.io.outputs import check_outputs, staged
from scitool.io.records import SCRUTINY, Fingerprint, TraceRecord
from scitool.io.region_files import read_regions
from scitool.pipeline.settings import Settings
from scitool.pipeline.stretches import corrections_of, main_stretch
from scitool.rendering.plots import PLOT_ENDINGS
from scitool.workflows.invocation import Invocation
from scitool.workflows.results import fingerprints_of
from scitool.workflows.trace.corrected import CorrectedCapture
from scitool.workflows.trace.measuring import listed, measure
from scitool.workflows.trace.motion import measure_motion
from scitool.workflows.trace.series import Series
from scitool.workflows.trace.spectra import Spectra

_LEAST_REST = 3  # Standard errors of one value. Nearer to zero, a resting brightness cannot be divided by.


@dataclass(frozen=True)
class Outcome:
    """A finished trace has written these files, with this many frames and regions in them."""

    written: list[Path]
    frames: int
    regions: int
    corrections: list[str]
    peaks: list[str]  # In words.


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
    motion: bool = False
    spectrum: Path | None = None

    def run(self, spec: str) -> Outcome:
        """Trace the regions in the capture `spec`, and write the table and any plot and spectrum."""
        if self.motion and (self.relative or self.settings.deflicker):
            raise ScitoolError("--dff and --deflicker are for brightness, which --motion allows for. Leave them out.")
        opened = open_capture(spec, self.profile)
        regions, numbers = (
            self._regions(opened.capture.raw.size),
            snapshot_range(self.snapshots, len(opened.capture), spec),
        )
        outputs = self._outputs(spec)
        inputs = opened.paths + ([formats.split_spec(self.labels)[0]] if self.labels else [])
        check_outputs(outputs, inputs, self.invocation.force)
        tables = [path for path in outputs if path.suffix.lower() == ".csv"]
        for path in tables:
            table_records.check(path, inputs, self.invocation.force)
        corrected = CorrectedCapture(opened.capture, self.settings, show_progress=True)
        series = self._measure(opened, corrected, regions, numbers)
        spectra = Spectra.of(series, opened.capture, numbers) if self.spectrum else None
        record = self._record(opened, corrected, regions, numbers, series, spectra)
        with staged(*outputs, force=self.invocation.force) as files:
            for output, file in zip(outputs, files, strict=True):
                content = spectra if spectra and output == self.spectrum else series
                (content.write if output in tables else content.plot)(file)
        table_records.write(tables[0], record)
        if spectra and len(tables) > 1:
            shape = len(spectra.frequencies), len(series.names)
            table_records.write(tables[1], record.model_copy(update={"kind": "spectrum", "shape": shape}))
        peaks = spectra.peaks_in_words() if spectra else []
        return Outcome(
            outputs, len(series.frames), len(regions), corrections_of(corrected.stretches, len(opened.capture)), peaks
        )

    def _measure(
        self, opened: OpenedCapture, corrected: CorrectedCapture, regions: list[Region], numbers: range
    ) -> Series:
        per_snapshot, names = opened.capture.camera.masks.frames, [each.name for each in regions]
        frames = range(numbers.start * per_snapshot, numbers.stop * per_snapshot)
        times = opened.capture.timing.frame_times_ms(numbers, per_snapshot)
        if self.motion:
            motion = measure_motion(corrected, regions, numbers)
            pixel_um = opened.profile.sensor.pixel_size_um
            unit = "um" if pixel_um else "px"
            values, errors = (
                each.reshape(len(frames), -1) * (pixel_um or 1) for each in (motion.shifts, motion.errors)
            )
            names = [f"{name}_{axis}_{unit}" for name in names for axis in "xy"]
            return Series(names, values, errors, frames, times, "displacement", unit)
        traces = measure(corrected, regions, numbers, self.settings.deflicker)
        traces = _relative(traces, regions) if self.relative else traces
        return Series(names, traces.values, traces.errors, frames, times, "dF/F" if self.relative else "brightness", "")

    def _record(
        self,
        opened: OpenedCapture,
        corrected: CorrectedCapture,
        regions: list[Region],
        numbers: range,
        series: Series,
        spectra: Spectra | None,
    ) -> TraceRecord:
        inputs: dict[str, Fingerprint] = dict(fingerprints_of(opened))
        if self.labels:
            inputs["labels"] = Fingerprint.of(formats.split_spec(self.labels)[0])
        camera, total = opened.capture.camera, len(opened.capture)
        main = main_stretch(corrected.stretches, total)
        rig = asdict(main.rig) if main.rig else {}
        return TraceRecord(
            command=self.invocation.command,
            shape=series.values.shape,
            inputs=inputs,
            quantity=series.quantity,
            unit=series.unit,
            regions=[each.name for each in regions],
            profile=opened.profile.stated(),
            bayer=camera.bayer,
            frames_per_snapshot=camera.masks.frames,
            snapshots=(numbers.start, numbers.stop),
            alignment=rig.pop("alignment", None),
            rig=rig or None,
            scrutiny=SCRUTINY[self.settings.align],
            flicker="taken out" if self.settings.deflicker else "kept",
            mask_fit=main.fit.verdict,
            corrections=corrections_of(corrected.stretches, total),
            times_from=_source_of(opened.capture.timing),
            peaks=spectra.peaks() if spectra else None,
        )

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
        stem = formats.split_spec(spec)[0].resolve().stem
        table = self.output or Path(f"{stem}.{'motion' if self.motion else 'traces'}.csv")
        if table.suffix.lower() != ".csv":
            raise ScitoolError(f"{table} cannot hold traces. Use a name that ends in .csv.")
        if self.plot and self.plot.suffix.lower() not in PLOT_ENDINGS:
            raise ScitoolError(f"{self.plot} has no ending that a plot can have. Use {', '.join(PLOT_ENDINGS)}.")
        if self.spectrum and self.spectrum.suffix.lower() not in (".csv", *PLOT_ENDINGS):
            raise ScitoolError(f"{self.spectrum} cannot hold a spectrum. Use .csv, {', '.join(PLOT_ENDINGS)}.")
        outputs = [path for path in (table, self.plot, self.spectrum) if path]
        if len({path.resolve() for path in outputs}) < len(outputs):
            raise ScitoolError(f"The traces and their spectrum cannot both go to {self.spectrum}. Give two names.")
        return outputs


def _source_of(timing: Timing) -> Literal["stamps", "period", "assumed"]:
    if not timing.exposure_ms:
        return "assumed"
    return "stamps" if timing.stamps_ms else "period" if timing.period_ms else "assumed"


def _relative(traces: Traces, regions: list[Region]) -> Traces:
    """Return the traces as (F - F0) / F0, where F0 is each trace's median."""
    rest, error = (
        np.ma.median(np.ma.masked_invalid(each), 0).filled(np.nan) for each in (traces.values, traces.errors)
    )
    if (is_dark := rest <= _LEAST_REST * error).any():
        warn(f"{listed(regions, is_dark)} too near zero for ΔF/F at rest. Those values are left empty.")
    rest = np.where(is_dark, np.nan, rest)
    return replace(traces, values=as_floats(traces.values / rest - 1), errors=as_floats(traces.errors / rest))
