"""A result that grows for as long as the folder does, and that can be taken up again, finished or not."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scitool.core.arrays import as_floats
from scitool.core.errors import ScitoolError, warn
from scitool.io.captures import OpenedCapture
from scitool.io.discovery.source import Source, open_frames
from scitool.io.formats.stored import Spacing
from scitool.io.hashes import sha256_of
from scitool.io.journal import Journal, first_difference
from scitool.io.records import ArrayFingerprint, Recipe, ReconstructionRecord
from scitool.pipeline.live import LiveSolver
from scitool.pipeline.stream import Solved, Statistics
from scitool.workflows.invocation import Invocation
from scitool.workflows.reconstruct import Destination, Outcome
from scitool.workflows.results import ResultFiles, recipe_of

# These follow the snapshots, so they are no reason to refuse a resume.
_CHANGING = {
    "snapshots": (0, 0),
    "capture_snapshots": 0,
    "peak": 0.0,
    "noise": 0.0,
} | dict.fromkeys(("noise_model", "alignment", "rig"))


class Saving:
    """This class saves a watched folder's frames. `sources` counts the snapshots that each file has given."""

    def __init__(
        self, folder: Path, outputs: list[Path], destination: Destination, opened: OpenedCapture, solver: LiveSolver
    ) -> None:
        self._folder, self._outputs, self._destination = folder, outputs, destination
        self._opened, self._solver, self._started = opened, solver, time.perf_counter()
        self._files = ResultFiles(
            outputs, destination.uncertainty, None, solver.pipeline.stream.snapshot_shape, Spacing()
        )
        self._names_file = self._files.frames.folder / "sources"
        self._first_recipe = recipe_of(opened, solver.pipeline, range(0))
        self.sources: Counter[str] = Counter()

    @property
    def done(self) -> int:
        """Return how many snapshots have been saved."""
        return self._files.frames.done

    @contextmanager
    def open(self, resume: bool, force: bool) -> Iterator[None]:
        """Start or resume the result, and keep it locked for the length of the block."""
        with self._files.opened(_lasting(self._first_recipe), resume, force):
            if self.done:
                names = self._names_file.read_text("utf-8").splitlines()[: self.done]
                self._names_file.write_text("".join(f"{name}\n" for name in names), "utf-8")
                self.sources.update(map(json.loads, names))
            if resume and self._outputs[0].exists():
                self._take_up_finished()
            yield

    def append(self, name: str, solved: Solved) -> None:
        """Save the next snapshot, which came from the file `name`."""
        with self._names_file.open("a", encoding="utf-8") as file:
            file.write(f"{json.dumps(name)}\n")
        self._files.append(solved)
        self.sources[name] += 1

    def _take_up_finished(self) -> None:
        """Copy a finished result into the journal, or go on with that copy. The result stays until it is replaced."""
        output = self._outputs[0]
        record = Source.open(str(output)).record
        if not isinstance(record, ReconstructionRecord) or not record.watched:
            raise ScitoolError(f"{output} was not made by `scitool watch`. Give --force in place of --resume.")
        if difference := first_difference(_lasting(record), _lasting(self._first_recipe)):
            raise ScitoolError(f"{output} had other settings: {difference}. Give --force in place of --resume.")
        stacks = [open_frames(str(path)) for path in (output, self._destination.uncertainty) if path]
        names, count = list(Counter(record.watched["files"]).elements()), record.frames_per_snapshot
        gains = record.frame_gains or [1.0] * record.shape[0]
        warned = [getattr(record, each.key, []) for each in self._solver.pipeline.method.warnings]
        for number in range(self.done, len(names)):
            frames, *errors = (each.read(number * count, (number + 1) * count) for each in stacks)
            code = next((code for code, numbers in enumerate(warned, 1) if number in numbers), 0)
            statistics = Statistics(**({} if number else record.watched["totals"]), warning=code)
            own_gains = as_floats(gains[number * count : (number + 1) * count])
            self.append(names[number], Solved(frames, statistics, own_gains, *errors))

    def publish(self, invocation: Invocation, force: bool) -> Outcome:
        """Write the result's files from what has been saved, and give the run's warnings."""
        solver, profile, numbers = self._solver, self._opened.profile, range(self.done)
        latest = recipe_of(self._opened, solver.pipeline, numbers, self._first_recipe.inputs)
        folder = ArrayFingerprint(path=str(self._folder.resolve()), sha256=sha256_of(self._folder), name="")
        recipe = latest.model_copy(
            update={"inputs": latest.inputs | {"measurement": folder}, "capture_snapshots": self.done}
        )
        self._files.set_spacing(
            Spacing(profile.coding.frame_times_ms(numbers, recipe.frames_per_snapshot), profile.sensor.pixel_size_um)
        )
        record, diagnostics = self._files.record(recipe, solver.pipeline, invocation.command, self._started)
        totals = diagnostics.totals._asdict()
        kept = {name: float(totals[name]) for name in ("squared_residual", "squared_signal", "saturated")}
        record = record.model_copy(update={"watched": {"files": dict(self.sources), "totals": kept}})
        self._files.publish(record, force)
        diagnostics.warn(str(self._folder))
        if solver.last_change:
            warn(
                f"The rig's corrections changed during the run, and hold only from snapshot {solver.last_change}. "
                "To have the same ones throughout, run `scitool reconstruct` on the folder."
            )
        return Outcome(str(self._folder), self._outputs, record, solver.pipeline.prepared.corrections)


def _lasting(recipe: Recipe) -> Recipe:
    inputs = {role: each for role, each in recipe.inputs.items() if role != "measurement"}
    return recipe.model_copy(update=_CHANGING | {"inputs": inputs})


def has_progress(output: Path) -> bool:
    """Tell whether an unfinished run of this output has saved any snapshot."""
    return Journal(output, None, (1,), 0).has_progress
