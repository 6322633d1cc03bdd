"""Results, truths and captures on the page."""

import time
from pathlib import Path

from scitool.camera.profile import Sensor
from scitool.io.discovery.source import Source
from scitool.io.records import ReconstructionRecord
from scitool.io.stated import spacing_of
from scitool.viewer.recordings import Recording, recording_routes
from scitool.workflows.page import Page


def view(specs: list[str], sensor: Sensor, page: Page) -> None:
    recordings = open_recordings(specs, sensor)
    with page.open(recording_routes(recordings)) as stopped:
        while not stopped.is_set():
            time.sleep(0.1)


def open_recordings(specs: list[str], sensor: Sensor) -> list[Recording]:
    """An uncertainty is an overlay for the result that it was written with, or a picture if that is not there."""
    sources = [Source.open(spec, sensor) for spec in specs]
    names = [Path(spec).name or spec for spec in specs]
    made = {each.record.created for each in sources if each.record and each.kind == "reconstruction"}
    recordings = []
    for source, name in zip(sources, names if len(set(names)) == len(names) else specs, strict=True):
        stored, record = source.pick("result", "truth", "measurement", "mask"), source.record
        stack = source.read_as(stored, source.stated_role(stored)).stack()
        recording = Recording(
            name=name,
            stack=stack,
            spacing=spacing_of(source, len(stack)),
            first_frame=record.snapshots[0] * record.frames_per_snapshot
            if isinstance(record, ReconstructionRecord)
            else 0,
            is_uncertainty=bool(record and record.kind == "uncertainty" and record.created in made),
            record=record.model_dump(mode="json") if record else source.container.stated.known(),
        )
        recording.frame(0)  # So that a bad file is named here, and not only on the page.
        recordings.append(recording)
    return recordings
