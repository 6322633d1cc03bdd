"""The workflow of `export`: write results, truths and captures as a movie, a stack or a sheet."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from scitool.camera.profile import Sensor
from scitool.core.errors import ScitoolError
from scitool.io.discovery.source import Source
from scitool.io.outputs import check_outputs, staged
from scitool.io.records import ExportRecord, ReconstructionRecord, Record, record_of
from scitool.io.stated import spacing_of
from scitool.rendering import export
from scitool.rendering.panels import Look, Panel
from scitool.workflows.invocation import Invocation


def export_files(
    specs: list[str], labels: list[str], output: Path, look: Look, sensor: Sensor, invocation: Invocation
) -> None:
    """Open these files, line them up in time, and write them side by side to `output`."""
    export.check_ending(output)
    if labels and len(labels) != len(specs):
        raise ScitoolError(f"There are {len(specs)} inputs and {len(labels)} labels. Give --label once for each input.")
    sources = [Source.open(spec, sensor) for spec in specs]
    panels = [_panel(source, label, sensor) for source, label in zip(sources, labels or _names(specs), strict=True)]
    inputs, records = [each.container.path for each in sources], [record_of(each.container) for each in sources]
    record = export_record(invocation.command, list(filter(None, records)))
    export_panels(_lined_up(panels, sources), output, look, inputs, invocation.force, record)


def export_record(command: str, sources: list[Record]) -> ExportRecord:
    """Return the record of an export of results that have these records."""
    kept = [each.model_dump(mode="json") for each in sources]
    return ExportRecord(command=command, shape=(), sources=kept)


def export_panels(
    panels: list[Panel], output: Path, look: Look, inputs: list[Path], force: bool, record: ExportRecord
) -> None:
    """Write the panels to `output`, which must not be one of the `inputs`."""
    export.check_ending(output)
    check_outputs([output], inputs, force)
    with staged(output, force=force) as (scratch,):
        export.write(scratch, panels, look, record)


def _lined_up(panels: list[Panel], sources: list[Source]) -> list[Panel]:
    """Start all panels at one time. A result of --snapshots starts later than its capture and its truth do."""
    records = [each.record if isinstance(each.record, ReconstructionRecord) else None for each in sources]
    latest = max(filter(None, records), key=lambda record: record.snapshots[0], default=None)
    if not latest:
        return panels

    def from_its_start(panel: Panel, record: ReconstructionRecord | None) -> Panel:
        per_snapshot = 1 if panel.is_measurement else latest.frames_per_snapshot
        skipped = (latest.snapshots[0] - (record.snapshots[0] if record else 0)) * per_snapshot
        is_cut_already = not record and len(panel.stack) == (latest.snapshots[1] - latest.snapshots[0]) * per_snapshot
        if is_cut_already or not 0 < skipped < len(panel.stack):
            return panel
        spacing = replace(panel.spacing, times_ms=panel.spacing.times_ms and panel.spacing.times_ms[skipped:])
        return replace(panel, stack=panel.stack.span(skipped, len(panel.stack)), spacing=spacing)

    return list(map(from_its_start, panels, records))


def _names(specs: list[str]) -> list[str]:
    """Return the default labels. One input needs none, and several need ones that differ."""
    if len(specs) == 1:
        return [""]
    names = [Path(spec).name for spec in specs]
    return names if len(set(names)) == len(names) else specs


def _panel(source: Source, label: str, sensor: Sensor) -> Panel:
    stored = source.pick("result", "truth", "measurement", "mask")
    role = source.stated_role(stored)
    stack = source.read_as(stored, role).stack()
    if source.kind == "depth":  # It is NaN on bars, which few formats can hold.
        stack = stack.map(np.nan_to_num, stack.shape[1:])
    spacing = spacing_of(source, len(stack))
    spacing = replace(spacing, pixel_size_um=sensor.pixel_size_um or spacing.pixel_size_um)
    return Panel(stack, label, spacing, role == "measurement")
