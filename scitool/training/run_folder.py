"""The files of a training run: a checkpoint to resume from, the best weights, a log and its plot."""

import csv
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from scitool.core.errors import ScitoolError
from scitool.io.outputs import check_outputs, staged
from scitool.rendering.plots import plot_curves


@dataclass
class Progress:
    """This is how far a run has come, across all its pauses."""

    step: int = 0
    seconds: float = 0.0
    best_score: float | None = None
    log: list[dict[str, Any]] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        """Return the progress as a checkpoint stores it."""
        return asdict(self)


@dataclass(frozen=True)
class RunFolder:
    """This folder holds the files of one training run."""

    path: Path

    @property
    def checkpoint(self) -> Path:
        """The file of the latest state, which a run resumes from."""
        return self.path / "checkpoint.safetensors"

    @property
    def weights(self) -> Path:
        """The file of the weights that validated best."""
        return self.path / "weights.safetensors"

    @property
    def log(self) -> Path:
        """The table of loss and validation score."""
        return self.path / "log.csv"

    @property
    def curve(self) -> Path:
        """The plot of the log."""
        return self.path / "curve.png"

    def check(self, inputs: list[Path], resume: bool, force: bool) -> None:
        """Refuse to resume a run that does not exist, or to overwrite one without being told to."""
        if resume and not self.checkpoint.exists():
            raise ScitoolError(
                f"{self.checkpoint} does not exist. Leave out --resume, or name the run's folder with -o."
            )
        if self.checkpoint.exists() and not (resume or force):
            raise ScitoolError(
                f"{self.path} already holds a run. Add --resume to continue it, --force to start again, "
                "or choose another folder with -o."
            )
        check_outputs([self.checkpoint, self.weights, self.log, self.curve], inputs, force or resume)

    def write_log(self, rows: list[dict[str, Any]], score_name: str) -> None:
        """Write the log and its plot."""
        with staged(self.log, self.curve, force=True) as (log, curve):
            with log.open("w", newline="") as file:
                writer = csv.DictWriter(file, rows[0])
                writer.writeheader()
                writer.writerows(rows)
            panels = {
                title: {column: [(row["step"], row[column]) for row in rows if row[column] is not None]}
                for title, column in (("training loss", "loss"), (score_name, "validation"))
            }
            plot_curves(curve, panels, "step")
