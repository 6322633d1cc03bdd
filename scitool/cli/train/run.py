"""What the training commands share: their options, and their report."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scitool.cli import options
from scitool.cli.console import report

if TYPE_CHECKING:
    from scitool.workflows.train.run import Outcome

Folder = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The run's folder.")]
Validation = Annotated[
    Path | None, typer.Option("--val", metavar="DIR", help="Validation data. Default: a tenth of DATA, held out.")
]
Start = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Start from these weights. Default: the shipped ones.")
]
FromScratch = Annotated[bool, typer.Option("--from-scratch", help="Start from random weights.")]
Steps = Annotated[int | None, typer.Option(min=1, metavar="N", help="End the run after this many steps.")]
Minutes = Annotated[
    float | None,
    typer.Option(callback=options.positive, metavar="M", help="End the run after this long. Without --steps: 10."),
]
BatchSize = Annotated[
    int | None, typer.Option(min=1, max=4096, metavar="N", help="Examples per step and process. Default: by device.")
]
LearningRate = Annotated[
    float | None,
    typer.Option(callback=options.positive, metavar="RATE", help="The peak rate. Default: lower when fine-tuning."),
]
Resume = Annotated[bool, typer.Option("--resume", help="Continue from the run's last checkpoint.")]
LegMinutes = Annotated[
    float | None,
    typer.Option(
        callback=options.positive, metavar="M", help="Pause this long after the command starts. --resume goes on."
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(
        min=0, max=256, metavar="N", help="Processes that make examples. Default: on a GPU, all spare cores; else none."
    ),
]


def report_outcome(outcome: "Outcome | None") -> None:
    """Print how a run went and which weights it kept. Only the leading process has an outcome."""
    if not outcome:
        return
    log, folder = outcome.progress.log, outcome.folder
    best = max(log, key=lambda row: row["validation"])
    kept = f"step {best['step']}" if best["step"] else "the starting ones, since no later step beat them"
    report(f"{outcome.score_name}: {log[0]['validation']:.3f} at the start, {best['validation']:.3f} at best")
    report(f"weights kept: {kept}")
    report(f"wrote {folder.weights}, {folder.log} and {folder.curve}")
    if outcome.share_done < 1:
        report(f"paused at {outcome.share_done:.0%} of the run: repeat the command with --resume to go on")
