"""The training loop, for any network that a `Task` describes."""

import math
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from scitool import __version__
from scitool.core.allocator import reusing_memory
from scitool.core.errors import ScitoolError, warn
from scitool.training.batches import Draw, batches
from scitool.training.optimiser import Optimiser
from scitool.training.run_folder import Progress, RunFolder
from scitool.training.team import Team
from scitool.weights import checkpoint
from scitool.weights.checkpoint import OPTIMISER_PREFIX, Checkpoint

_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.8  # The rate falls linearly to zero over this last share of the run.
_MAX_BAD_STEPS = 20
_CHECKPOINT_SECONDS = 120
_MAX_SAVING_SHARE = 0.1  # Of the time. Validating through an encoder is slow.


class Task(Protocol):
    """A network, its data, its loss and its score."""

    network: str
    score_name: str
    data_summary: str

    @property
    def model(self) -> nn.Module: ...

    def config(self) -> dict[str, Any]:
        """What rebuilds the model."""

    def recipe(self) -> dict[str, Any]:
        """What must not change when a run resumes."""

    def usual_steps(self, processes: int) -> int | None:
        """The length that a preset gives a run."""

    @property
    def draw(self) -> Draw:
        """What makes a batch. It is sent to worker processes, so it holds no model and touches no GPU."""

    def loss(self, model: nn.Module, batch: Any, device: torch.device) -> Tensor: ...

    def validate(self, device: torch.device) -> float:
        """A score on held-out data. Higher is better."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The run ends at whichever limit comes first. Both count from its start, across resumes."""

    steps: int | None
    minutes: float | None
    learning_rate: float
    seed: int = 0
    adam_only: bool = False

    def share_done(self, progress: Progress) -> float:
        return max(progress.step / (self.steps or math.inf), progress.seconds / 60 / (self.minutes or math.inf))

    def rate(self, progress: Progress) -> float:
        warm_up = max((progress.step + 1) / _WARM_UP_STEPS, self.share_done(progress) / 0.05)
        return self.learning_rate * min(1, warm_up) * min(1, (1 - self.share_done(progress)) / _DECAY_SHARE)


class Trainer:
    """One run, or one leg of it."""

    def __init__(self, task: Task, schedule: Schedule, folder: RunFolder, team: Team, command: str) -> None:
        self._task, self._schedule, self._folder, self._team = task, schedule, folder, team
        self._commands = [command]
        self._half_precision = team.gains_from_bfloat16()
        self._optimiser = Optimiser(task.model.to(team.device), self._half_precision, schedule.adam_only)
        self._progress = Progress()
        self._saving_seconds = 0.0

    def resume(self, saved: Checkpoint) -> None:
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
    def run(self, workers: int = 0, leg_ends: float = math.inf) -> Progress:
        """Until the schedule's end, or until `time.monotonic` passes `leg_ends`."""
        progress, schedule, team = self._progress, self._schedule, self._team
        model = team.wrap(self._task.model)
        if not progress.log:
            self._save([])  # The start competes too, so that fine-tuning never returns something worse.
        losses: list[float] = []
        bad_steps = 0
        started = time.monotonic() - progress.seconds
        saved_seconds, saved_share = progress.seconds, schedule.share_done(progress)
        bar_format = "training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        quiet = None if team.leads else True
        coming = batches(self._task.draw, schedule.seed, progress.step, team, workers)
        with closing(coming), tqdm(total=1, initial=min(saved_share, 1), bar_format=bar_format, disable=quiet) as bar:
            while (share := schedule.share_done(progress)) < 1:
                loss = self._step(model, next(coming))
                bad_steps = bad_steps + 1 if loss is None else 0
                if bad_steps == _MAX_BAD_STEPS:
                    raise ScitoolError(
                        f"The loss was not finite for {bad_steps} steps in a row. The files in {self._folder.path} "
                        "are from before that: resume with a lower --learning-rate."
                    )
                progress.step += 1
                progress.seconds = team.follow(time.monotonic() - started)
                bar.set_postfix_str(f"step {progress.step}", refresh=False)
                bar.update(min(schedule.share_done(progress), 1) - bar.n)
                if loss is None:
                    continue
                losses.append(loss)
                if team.follow(time.monotonic() > leg_ends):
                    break
                waited = progress.seconds - saved_seconds
                is_due = waited >= _CHECKPOINT_SECONDS or (share - saved_share >= 0.1 and waited >= 20)
                if is_due and self._saving_seconds <= max(waited * _MAX_SAVING_SHARE, 10):
                    self._save(losses)
                    losses, saved_seconds, saved_share = [], progress.seconds, share
        if losses:
            self._save(losses)
        return progress

    def _step(self, model: nn.Module, batch: Any) -> float | None:
        """The loss, or None where it or its gradient was not finite and the weights were left alone."""
        device = self._team.device
        model.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=self._half_precision):
            loss = self._task.loss(model, batch, device)
        loss.backward()
        # Gradients are shared by now, so every process decides alike.
        if not nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True).isfinite():
            return None
        self._optimiser.step(self._schedule.rate(self._progress))
        return loss.item()

    def _recipe(self) -> dict[str, Any]:
        return {"network": self._task.network, "seed": self._schedule.seed, **self._task.recipe()}

    def _save(self, losses: list[float]) -> None:
        problem, started = None, time.monotonic()
        if self._team.leads:
            self._task.model.eval()
            with torch.no_grad():
                score = self._task.validate(self._team.device)
            self._task.model.train()
            if math.isfinite(score):
                self._write(score, float(np.mean(losses)) if losses else None)
            else:
                problem = score
        self._saving_seconds = self._team.follow(time.monotonic() - started)
        if self._team.follow(problem is not None):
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
            "device": self._team.device.type,
            "processes": self._team.size,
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
