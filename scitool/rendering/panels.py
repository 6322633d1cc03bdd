"""Files as the panels of an export."""

from pathlib import Path
from typing import TYPE_CHECKING

from scitool.io import axes
from scitool.io.roles import Source, readings_of, role_by_name
from scitool.rendering.export import Panel

if TYPE_CHECKING:
    from scitool.camera.profile import Sensor


def open_panels(specs: list[str], labels: list[str] | None, sensor: "Sensor") -> tuple[list[Panel], list[Path]]:
    """The panels, and the files that they read."""
    panels, paths = [], []
    names = [Path(spec).name for spec in specs]
    names = names if len(set(names)) == len(names) else specs
    for number, spec in enumerate(specs):
        source = Source.open(spec, sensor)
        stored = source.pick("result", "truth", "measurement", "mask")
        role = (
            "measurement"
            if source.record.get("role") == "raw" or source.container.format.startswith("raw")
            else role_by_name(stored)
        )
        stack = axes.likeliest(readings_of(source, stored, colour=role not in ("measurement", "mask")))
        times = source.record.get("frame_times_ms")
        label = labels[number] if labels else names[number] if len(specs) > 1 else None
        panels.append(Panel(stack, label, times if times and len(times) == len(stack) else None, role == "measurement"))
        paths.append(stored.path)
    return panels, paths
