"""What the training workflows share."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch

from scitool.core.errors import ScitoolError
from scitool.training import process_group
from scitool.training.batches import usual_workers
from scitool.training.loop import OptimiserName, Schedule, Task, Trainer
from scitool.training.run_folder import Progress, RunFolder
from scitool.weights import checkpoint
from scitool.weights.checkpoint import Checkpoint
from scitool.workflows.invocation import Invocation

_DEFAULT_MINUTES = 10


@dataclass(frozen=True)
class Outcome:
    """This is where a run stands when its command ends."""

    folder: RunFolder
    progress: Progress
    score_name: str
    share_done: float


@dataclass(frozen=True, kw_only=True)
class Run:
    """These are the choices that any training run has. `leg_minutes` count from when this is made."""

    invocation: Invocation
    output: Path
    weights: Path | None
    from_scratch: bool = False
    steps: int | None
    minutes: float | None
    leg_minutes: float | None
    learning_rate: float | None
    workers: int | None
    seed: int
    device: str
    resume: bool
    began: float = field(default_factory=time.monotonic)

    def start(self, shipped_name: str | None) -> Checkpoint | None:
        """Check the run's folder, and load what it starts from."""
        if self.from_scratch and self.weights:
            raise ScitoolError("--from-scratch and --weights name two different starts. Give one of them.")
        folder = RunFolder(self.output)
        folder.check([self.weights] if self.weights and not self.resume else [], self.resume, self.invocation.force)
        shipped = checkpoint.shipped(shipped_name) if shipped_name and not self.from_scratch else None
        path = folder.checkpoint if self.resume else self.weights or shipped
        torch.manual_seed(self.seed)
        return checkpoint.load(path) if path else None

    def carry_out(
        self, make_task: Callable[[str], Task], start: Checkpoint | None, usual_rate: float, optimiser: OptimiserName
    ) -> Outcome | None:
        """Train the task that `make_task` makes for a type of device. Only the leading process gets an outcome."""
        folder = RunFolder(self.output)
        earlier_rate = start.training.get("learning_rate") if start and self.resume else None
        with process_group.join(self.device) as group:
            task = make_task(group.device.type)
            steps = self.steps or (None if self.minutes else task.usual_steps(group.size))
            schedule = Schedule(
                steps=steps,
                minutes=self.minutes or (None if steps else _DEFAULT_MINUTES),
                learning_rate=self.learning_rate or earlier_rate or usual_rate,
                seed=self.seed,
                optimiser=optimiser,
            )
            trainer = Trainer(task, schedule, folder, group, self.invocation.command)
            if start and self.resume:
                trainer.resume(start)
            if group.leads:
                self.invocation.say(
                    f"Training {task.network} on {task.data_summary}, on {group.size} x {group.device}."
                )
            workers = usual_workers(group) if self.workers is None else self.workers
            progress = trainer.run(workers, pause_at=self.began + 60 * (self.leg_minutes or math.inf))
            return Outcome(folder, progress, task.score_name, schedule.share_done(progress)) if group.leads else None
