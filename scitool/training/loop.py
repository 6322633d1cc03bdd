"""The training loop, for any network that a `Task` describes."""

import math
import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from scitool import __version__
from scitool.core.allocator import reusing_memory
from scitool.core.errors import ScitoolError, warn
from scitool.training.batches import Draw, batches
from scitool.training.gradients import CapturedGradients, DirectGradients
from scitool.training.optimiser import Optimiser
from scitool.training.process_group import ProcessGroup
from scitool.training.run_folder import Progress, RunFolder
from scitool.training.soap import Soap
from scitool.weights import checkpoint
from scitool.weights.checkpoint import OPTIMISER_PREFIX, Checkpoint

OptimiserName = Literal["adam", "muon", "soap"]
_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.8  # The rate falls linearly to zero over this last share of the run.
_MAX_BAD_STEPS = 20
_CHECKPOINT_SECONDS = 120, 600  # Between these, the wait is such that saving takes a fiftieth of the time.
_MAX_SAVING_SHARE = 0.1  # Of the time. Validating through an encoder is slow.


class Task(Protocol):
    """A task is a network with its data, its loss and its score."""

    network: str
    score_name: str
    data_summary: str
    suits_cuda_graphs: bool  # Its batches have few shapes, and its loss never waits for the GPU.

    @property
    def model(self) -> nn.Module:
        """The network that is trained."""

    def config(self) -> dict[str, Any]:
        """Return what rebuilds the model from a checkpoint."""

    def recipe(self) -> dict[str, Any]:
        """Return what must not change when a run resumes."""

    def usual_steps(self, processes: int) -> int | None:
        """Return the number of steps that a preset gives a run, if there is a preset."""

    @property
    def draw(self) -> Draw:
        """The function that makes a batch. It goes to worker processes, so it holds no model and uses no GPU."""

    def loss(self, model: nn.Module, batch: Any, device: torch.device) -> Tensor:
        """Return a batch's loss under `model`, which may be the task's own in a wrapper."""

    def validate(self, device: torch.device) -> float:
        """Return a score on held-out data. Higher is better."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The run ends at whichever limit comes first. Both count from its start, across resumes."""

    steps: int | None
    minutes: float | None
    learning_rate: float
    seed: int = 0
    optimiser: OptimiserName = "muon"

    def share_done(self, progress: Progress) -> float:
        """Return how much of the run has been done, from 0 to 1."""
        return max(progress.step / (self.steps or math.inf), progress.seconds / 60 / (self.minutes or math.inf))

    def rate(self, progress: Progress) -> float:
        """Return the learning rate, which warms up, holds, and falls to zero at the end."""
        warm_up = max((progress.step + 1) / _WARM_UP_STEPS, self.share_done(progress) / 0.05)
        return self.learning_rate * min(1, warm_up) * min(1, (1 - self.share_done(progress)) / _DECAY_SHARE)


class Trainer:
    """A trainer carries a run from its start or its last checkpoint to its end or its next pause."""

    def __init__(self, task: Task, schedule: Schedule, folder: RunFolder, group: ProcessGroup, command: str) -> None:
        self._task, self._schedule, self._folder, self._group = task, schedule, folder, group
        self._commands = [command]
        self._half_precision = group.gains_from_bfloat16()
        model, name = task.model.to(group.device), schedule.optimiser
        self._optimiser = Soap(model) if name == "soap" else Optimiser(model, self._half_precision, name == "adam")
        self._progress = Progress()
        self._saving_seconds = 0.0

    def resume(self, saved: Checkpoint) -> None:
        """Take up the weights, the optimiser and the progress of a checkpoint."""
        if "progress" not in saved.training:
            raise ScitoolError(f"{saved.path} holds weights but no training state. Start from it with --weights.")
        for name, value in self._recipe().items():
            if (before := saved.training["recipe"].get(name)) != value:
                raise ScitoolError(
                    f"{saved.path} was trained with {name} {before}, not {value}. "
                    "Resume with the same data and settings, or start a new run from it with --weights."
                )
        saved.load_into(self._task.model)
        self._optimiser.load(
            {name: torch.tensor(saved.tensors[OPTIMISER_PREFIX + name]) for name in self._optimiser.state()}
        )
        self._progress = Progress(**saved.training["progress"])
        self._commands = saved.training["commands"] + self._commands

    @reusing_memory()
    def run(self, workers: int = 0, pause_at: float = math.inf) -> Progress:
        """Train until the schedule's end, or until `time.monotonic` passes `pause_at`."""
        progress, schedule, group = self._progress, self._schedule, self._group
        gradients = self._gradients()
        if not progress.log:
            self._save([])  # The start competes too, so that fine-tuning never returns something worse.
        losses: list[float] = []
        bad_steps = 0
        started = time.monotonic() - progress.seconds
        saved_seconds, saved_share = progress.seconds, schedule.share_done(progress)
        bar_format = "training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        quiet = None if group.leads else True
        coming = batches(self._task.draw, schedule.seed, progress.step, group, workers)
        with closing(coming), tqdm(total=1, initial=min(saved_share, 1), bar_format=bar_format, disable=quiet) as bar:
            while (share := schedule.share_done(progress)) < 1:
                loss = self._step(gradients, next(coming))
                bad_steps = bad_steps + 1 if loss is None else 0
                if bad_steps == _MAX_BAD_STEPS:
                    raise ScitoolError(
                        f"The loss was not finite for {bad_steps} steps in a row. The files in {self._folder.path} "
                        "are from before that: resume with a lower --learning-rate."
                    )
                progress.step += 1
                progress.seconds = group.follow(time.monotonic() - started)
                bar.set_postfix_str(f"step {progress.step}", refresh=False)
                bar.update(min(schedule.share_done(progress), 1) - bar.n)
                if loss is None:
                    continue
                losses.append(loss)
                if group.follow(time.monotonic() > pause_at):
                    break
                waited = progress.seconds - saved_seconds
                is_due = waited >= np.clip(50 * self._saving_seconds, *_CHECKPOINT_SECONDS) or (
                    share - saved_share >= 0.1 and waited >= max(20, 50 * self._saving_seconds)
                )
                if is_due and self._saving_seconds <= max(waited * _MAX_SAVING_SHARE, 10):
                    self._save(losses)
                    losses, saved_seconds, saved_share = [], progress.seconds, share
        if losses:
            self._save(losses)
        return progress

    def _gradients(self) -> Callable[[Any], Tensor | None]:
        device = self._group.device
        model = self._group.wrap(self._task.model)
        is_captured = device.type == "cuda" and self._group.size == 1 and self._task.suits_cuda_graphs

        def loss(batch: Any) -> Tensor:
            with torch.autocast(device.type, torch.bfloat16, self._half_precision, cache_enabled=not is_captured):
                return self._task.loss(model, batch, device)

        return CapturedGradients(model, loss, device) if is_captured else DirectGradients(model, loss)

    def _step(self, gradients: Callable[[Any], Tensor | None], batch: Any) -> float | None:
        """Take one step and return its loss, or return None if the batch was left out for not being finite."""
        if (loss := gradients(batch)) is None:
            return None
        self._optimiser.step(self._schedule.rate(self._progress))
        return value if math.isfinite(value := loss.item()) else None

    def _recipe(self) -> dict[str, Any]:
        return {"network": self._task.network, "seed": self._schedule.seed, **self._task.recipe()}

    def _save(self, losses: list[float]) -> None:
        problem, started = None, time.monotonic()
        if self._group.leads:
            self._task.model.eval()
            with torch.no_grad():
                score = self._task.validate(self._group.device)
            self._task.model.train()
            if math.isfinite(score):
                self._write(score, float(np.mean(losses)) if losses else None)
            else:
                problem = score
        self._saving_seconds = self._group.follow(time.monotonic() - started)
        if self._group.follow(problem is not None):
            raise ScitoolError(
                f"Training diverged by step {self._progress.step}: the validation score is not finite. The files in "
                f"{self._folder.path} are from before that: resume with a lower --learning-rate."
            )

    def _write(self, score: float, loss: float | None) -> None:
        progress, task = self._progress, self._task
        minutes = round(progress.seconds / 60, 2)
        progress.log.append({"step": progress.step, "minutes": minutes, "loss": loss, "validation": score})
        tensors = {name: value.cpu().numpy() for name, value in task.model.state_dict().items()}
        training = {
            "scitool_version": __version__,
            "commands": self._commands,
            "recipe": self._recipe(),
            "steps": progress.step,
            "learning_rate": self._schedule.learning_rate,
            "minutes": minutes,
            "device": self._group.device.type,
            "processes": self._group.size,
            "validation": score,
        }
        if progress.best_score is None or score > progress.best_score:
            progress.best_score = score
            halves = {
                name: value.astype(np.float16) if value.dtype.kind == "f" else value for name, value in tensors.items()
            }
            checkpoint.save(Checkpoint(self._folder.weights, task.network, task.config(), training, halves))
        tensors |= {OPTIMISER_PREFIX + name: value.cpu().numpy() for name, value in self._optimiser.state().items()}
        training |= {"progress": progress.as_dict()}
        checkpoint.save(Checkpoint(self._folder.checkpoint, task.network, task.config(), training, tensors))
        try:
            self._folder.write_log(progress.log, task.score_name)
        except ScitoolError as error:  # As when it is open in a viewer on Windows. The checkpoint holds the log too.
            warn(f"The run goes on without its log. {error}")
        tqdm.write(f"step {progress.step}, {minutes:.1f} min: {task.score_name} {score:.3f}", file=sys.stderr)
