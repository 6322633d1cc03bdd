"""The workflow of `view`: open results, truths and captures, line them up, and show them on the page."""

import functools
import time
from dataclasses import replace
from pathlib import Path

from scitool.camera.profile import Sensor
from scitool.io import formats
from scitool.io.discovery.roles import Role
from scitool.io.discovery.source import Source
from scitool.io.records import ReconstructionRecord
from scitool.io.stated import spacing_of
from scitool.viewer.recordings import Recording, recording_routes
from scitool.workflows.page import Page

_ROLES: tuple[Role, ...] = ("result", "truth", "measurement", "mask")
_NO_EXPOSURE = "the exposure was unknown. Reconstruct with a --profile that has exposure_ms under [coding]"


def view(specs: list[str], sensor: Sensor, page: Page) -> None:
    """Show the inputs until the user stops the command. They are opened again whenever one of them changes."""

    @functools.lru_cache(maxsize=1)
    def opened(_state: object) -> list[Recording]:
        return open_recordings(specs, sensor)

    routes = recording_routes(lambda: opened(tuple(map(_state_of, specs))))
    with page.open(routes, lambda: "Viewing has finished.") as stopped:
        while not stopped.is_set():
            time.sleep(0.1)


def _state_of(spec: str) -> tuple[int, int, int] | None:
    """Return numbers that change when an input is replaced or written to."""
    try:
        status = formats.split_spec(spec)[0].stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def open_recordings(specs: list[str], sensor: Sensor) -> list[Recording]:
    """Open the inputs, each placed in the time and on the sensor of its capture."""
    sources = [Source.open(spec, sensor) for spec in specs]
    names = [Path(spec).name or spec for spec in specs]
    names = names if len(set(names)) == len(names) else specs
    recordings = [_open(source, name, sources) for source, name in zip(sources, names, strict=True)]
    longest = max(len(each.stack) for each in recordings)
    results = [each.record for each in sources if isinstance(each.record, ReconstructionRecord)]
    return [_placed(each, source, results, longest) for each, source in zip(recordings, sources, strict=True)]


def _open(source: Source, name: str, sources: list[Source]) -> Recording:
    stored, record = source.pick(*_ROLES), source.record
    stack = source.read_as(stored, source.stated_role(stored)).stack()
    spacing = spacing_of(source, len(stack))
    reason = _NO_EXPOSURE if isinstance(record, ReconstructionRecord) else "the file states none"
    recording = Recording(
        name=name,
        stack=stack,
        spacing=spacing,
        uncertainty_of=_result_under(source, sources),
        why_no_times="" if spacing.times_ms else f"There are no frame times, because {reason}.",
        record=record.model_dump(mode="json") if record else source.container.stated.known(),
    )
    recording.frame(0)  # So that a bad file is named here, and not only on the page.
    return recording


def _result_under(source: Source, sources: list[Source]) -> int | None:
    """For an uncertainty, return the number of the result that was written with it, if that is among the inputs."""
    runs = [each.record and (each.record.kind, each.record.created, each.record.command) for each in sources]
    if not source.record or source.kind != "uncertainty":
        return None
    wanted = "reconstruction", source.record.created, source.record.command
    return runs.index(wanted) if wanted in runs else None


def _placed(recording: Recording, source: Source, results: list[ReconstructionRecord], longest: int) -> Recording:
    """A result's record gives its place. Any other input is whole, unless it has just a result's size or length."""
    record, count, per_image = source.record, len(recording.stack), 1
    if isinstance(record, ReconstructionRecord):
        return replace(recording, first_frame=_first_frame(record), origin=_origin(record))
    if results and _is_measurement(source, count, results[0]):
        per_image = results[0].frames_per_snapshot
    elif _role_of(source) == "measurement" and longest % count == 0:
        per_image = longest // count
    return replace(
        recording,
        frames_per_image=per_image,
        first_frame=next(
            (_first_frame(each) for each in results if each.shape[0] == count * per_image and not record), 0
        ),
        origin=next((_origin(each) for each in results if each.shape[1:3] == recording.stack.size), (0, 0)),
    )


def _role_of(source: Source) -> str | None:
    return source.stated_role(source.pick(*_ROLES))


def _is_measurement(source: Source, count: int, result: ReconstructionRecord) -> bool:
    """Tell whether an input is a measurement. A camera's TIFF does not say so, but has the result's snapshot count."""
    role = _role_of(source)
    return role == "measurement" or (role is None and count == result.capture_snapshots)


def _first_frame(record: ReconstructionRecord) -> int:
    return record.snapshots[0] * record.frames_per_snapshot


def _origin(record: ReconstructionRecord) -> tuple[int, int]:
    x, y, *_ = record.profile.get("sensor", {}).get("roi") or (0, 0)
    return x, y
