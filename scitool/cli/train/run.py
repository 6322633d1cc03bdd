"""What the training commands share: their options, and carrying a run through."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scitool.cli import options
from scitool.cli.console import command_line, report, say
from scitool.errors import ScitoolError

if TYPE_CHECKING:
    from scitool.training.loop import Task
    from scitool.weights.checkpoint import Checkpoint

_DEFAULT_MINUTES = 10

Folder = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The run's folder.")]
Validation = Annotated[
    Path | None, typer.Option("--val", metavar="DIR", help="Validation data. Default: a tenth of DATA, held out.")
]
Start = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Start from these weights. Default: the shipped ones.")
]
FromScratch = Annotated[bool, typer.Option("--from-scratch", help="Start from random weights.")]
Steps = Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after this many steps.")]
Minutes = Annotated[
    float | None,
    typer.Option(
        callback=options.positive, metavar="M", help=f"Stop after this long. Without --steps: {_DEFAULT_MINUTES}."
    ),
]
BatchSize = Annotated[
    int | None, typer.Option(min=1, max=4096, metavar="N", help="Examples per step and process. Default: by device.")
]
LearningRate = Annotated[
    float | None,
    typer.Option(callback=options.positive, metavar="RATE", help="The peak rate. Default: lower when fine-tuning."),
]
Resume = Annotated[bool, typer.Option("--resume", help="Continue from the run's last checkpoint.")]


@dataclass(frozen=True)
class Run:
    context: typer.Context
    output: Path
    weights: Path | None
    from_scratch: bool
    steps: int | None
    minutes: float | None
    learning_rate: float | None
    seed: int
    device: str
    resume: bool
    force: bool

    def start(self, shipped_name: str | None) -> "Checkpoint | None":
        """Check the run's folder, and load what it starts from."""
        import torch

        from scitool.training.run_folder import RunFolder
        from scitool.weights import checkpoint

        if self.from_scratch and self.weights:
            raise ScitoolError("--from-scratch and --weights name two different starts. Give one of them.")
        folder = RunFolder(self.output)
        folder.check([self.weights] if self.weights and not self.resume else [], self.resume, self.force)
        shipped = checkpoint.shipped(shipped_name) if shipped_name and not self.from_scratch else None
        path = folder.checkpoint if self.resume else self.weights or shipped
        torch.manual_seed(self.seed)
        return checkpoint.load(path) if path else None

    def carry_out(
        self, make_task: Callable[[str], "Task"], start: "Checkpoint | None", usual_rate: float, adam_only: bool
    ) -> None:
        """`make_task` is given the device's type."""
        from scitool.training import team as teams
        from scitool.training.loop import Schedule, Trainer
        from scitool.training.run_folder import RunFolder

        folder = RunFolder(self.output)
        earlier_rate = start.training.get("learning_rate") if start and self.resume else None
        with teams.join(self.device) as team:
            task = make_task(team.device.type)
            steps = self.steps or (None if self.minutes else task.usual_steps(team.size))
            minutes = self.minutes or (None if steps else _DEFAULT_MINUTES)
            schedule = Schedule(steps, minutes, self.learning_rate or earlier_rate or usual_rate, self.seed, adam_only)
            trainer = Trainer(task, schedule, folder, team, command_line(self.context))
            if start and self.resume:
                trainer.resume(start)
            if team.leads:
                say(f"Training {task.network} on {task.data_summary}, on {team.size} x {team.device}.")
            progress = trainer.run()
            if team.leads:
                first = progress.log[0]["validation"]
                best = max(progress.log, key=lambda row: row["validation"])
                kept = f"step {best['step']}" if best["step"] else "the starting ones, since no later step beat them"
                report(f"{task.score_name}: {first:.3f} at the start, {progress.best_score:.3f} at best")
                report(f"weights kept: {kept}")
                report(f"wrote {folder.weights}, {folder.log} and {folder.curve}")
