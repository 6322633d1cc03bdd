"""`scitool train`."""

from pathlib import Path
from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.console import command_line, report, say
from scitool.errors import ScitoolError

app = typer.Typer(no_args_is_help=True, help="Train a network on your own data, or fine-tune it to your rig.")

_DEFAULT_MINUTES = 10
_SCRATCH_RATE, _FINE_TUNING_RATE = 1.5e-3, 2e-4
_MIN_MASK_SIDE = 16


@app.command()
def unrolled(
    context: typer.Context,
    data: Annotated[Path, typer.Argument(help="A folder of videos, array files or folders of images.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The run's folder.")] = Path(
        "unrolled-run"
    ),
    val: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Validation clips. Default: every tenth clip of DATA.")
    ] = None,
    mask: Annotated[str | None, typer.Option(metavar="FILE", help="Train for this rig's mask alone.")] = None,
    frames: options.FrameCount = None,
    first_pattern: options.FirstPattern = None,
    bayer: options.Bayer = None,
    relative_noise: Annotated[
        float | None,
        typer.Option(
            callback=options.not_negative,
            metavar="SHARE",
            help="The rig's noise over a white scene's measurement, such as 0.01. Default: a range.",
        ),
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Start from these weights. Default: the shipped ones.")
    ] = None,
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Start from random weights.")] = False,
    steps: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after this many steps.")] = None,
    minutes: Annotated[
        float | None,
        typer.Option(
            callback=options.positive, metavar="M", help=f"Stop after this long. Without --steps: {_DEFAULT_MINUTES}."
        ),
    ] = None,
    batch_size: Annotated[
        int | None,
        typer.Option(min=1, max=4096, metavar="N", help="Patches per step and process. Default: 2, or 16 on a GPU."),
    ] = None,
    learning_rate: Annotated[
        float | None,
        typer.Option(
            callback=options.positive,
            metavar="RATE",
            help=f"The peak rate. Default: {_FINE_TUNING_RATE}, or {_SCRATCH_RATE} from scratch.",
        ),
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    resume: Annotated[bool, typer.Option("--resume", help="Continue from the run's last checkpoint.")] = False,
    force: options.Force = False,
) -> None:
    """Train the default method on captures simulated from your clips. Use the result with `reconstruct --weights`."""
    import torch

    from scitool.camera.bayer import parse_order
    from scitool.camera.coding import select_masks
    from scitool.io.roles import open_mask
    from scitool.reconstruction.unrolled import architecture_of
    from scitool.training import team as teams
    from scitool.training.clips import load_split
    from scitool.training.loop import Schedule, Trainer
    from scitool.training.run_folder import RunFolder
    from scitool.training.unrolled_task import Rig, UnrolledTask
    from scitool.weights import checkpoint

    if from_scratch and weights:
        raise ScitoolError("--from-scratch and --weights name two different starts. Give one of them.")
    if (frames or first_pattern) and not mask:
        raise ScitoolError("--frames and --first-pattern pick patterns out of a mask file. Give it with --mask.")
    patterns = select_masks(open_mask(mask), frames, first_pattern or 0).patterns if mask else None
    if patterns is not None and min(patterns.shape[1:]) < _MIN_MASK_SIDE:
        raise ScitoolError(f"{mask} is too small to train on. Give a mask of {_MIN_MASK_SIDE} pixels a side or more.")
    rig = Rig(patterns, parse_order(bayer) if bayer else None, relative_noise)
    folder = RunFolder(output)
    folder.check([weights] if weights and not resume else [], resume, force)
    shipped = None if from_scratch else checkpoint.shipped("unrolled-bayer" if bayer else "unrolled-gray")
    start_path = folder.checkpoint if resume else weights or shipped
    start = checkpoint.load(start_path) if start_path else None
    if start and architecture_of(start).colour and not bayer:
        raise ScitoolError(f"{start.path} holds weights for Bayer captures. Add --bayer, or start from gray ones.")
    rate = learning_rate or (_SCRATCH_RATE if from_scratch else _FINE_TUNING_RATE)
    schedule = Schedule(steps, minutes or (None if steps else _DEFAULT_MINUTES), rate, seed)

    with teams.join(device) as team:
        clips, held_out = load_split(data, val, colour=bool(bayer))
        torch.manual_seed(seed)
        task = UnrolledTask(clips, held_out, rig, start, batch_size or (2 if team.device.type == "cpu" else 16))
        trainer = Trainer(task, schedule, folder, team, command_line(context))
        if start and resume:
            trainer.resume(start)
        if team.leads:
            say(f"Training on {len(clips)} clips and validating on {len(held_out)}, on {team.size} x {team.device}.")
        progress = trainer.run()
        if team.leads:
            first = progress.log[0]["validation"]
            report(f"{task.score_name}: {first:.2f} at the start, {progress.best_score:.2f} at best")
            report(f"wrote {folder.weights}, {folder.log} and {folder.curve}")
