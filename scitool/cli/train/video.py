"""`scitool train unrolled` and `scitool train stformer`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.console import invocation
from scitool.cli.train import run

Clips = Annotated[Path, typer.Argument(metavar="DATA", help="A folder of videos, array files or folders of images.")]
Mask = Annotated[str | None, typer.Option(metavar="FILE", help="Train for this rig's mask alone.")]
RelativeNoise = Annotated[
    float | None,
    typer.Option(
        callback=options.not_negative,
        max=1,
        metavar="SHARE",
        help="The rig's noise over a white scene's measurement, such as 0.01. Default: a range.",
    ),
]
PatchSize = Annotated[int | None, typer.Option(min=16, max=2048, metavar="PX", help="The side of a training patch.")]


class Size(StrEnum):
    """These are the sizes of STFormer in its paper."""

    S = "S"
    B = "B"
    L = "L"


class Preset(StrEnum):
    """These are the two phases of the STFormer paper's training."""

    PAPER = "paper"
    PAPER_FINE_TUNE = "paper-fine-tune"


def unrolled(
    context: typer.Context,
    data: Clips,
    output: run.Folder = Path("unrolled-run"),
    validation: run.Validation = None,
    mask: Mask = None,
    frames: options.FrameCount = None,
    first_pattern: options.FirstPattern = None,
    bayer: options.Bayer = None,
    relative_noise: RelativeNoise = None,
    weights: run.Start = None,
    from_scratch: run.FromScratch = False,
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Give older weights the parts that they lack first.")
    ] = False,
    stages: Annotated[
        int | None, typer.Option(min=3, max=32, metavar="N", help="Keep only the first N stages, for speed.")
    ] = None,
    light: Annotated[bool, typer.Option("--light", help="Keep half of each stage's layers, for speed.")] = False,
    steps: run.Steps = None,
    minutes: run.Minutes = None,
    leg_minutes: run.LegMinutes = None,
    workers: run.Workers = None,
    batch_size: run.BatchSize = None,
    patch_size: PatchSize = None,
    learning_rate: run.LearningRate = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    resume: run.Resume = False,
    force: options.Force = False,
) -> None:
    """Train the default method on captures simulated from your clips. Use the result with `reconstruct --weights`."""
    from scitool.workflows.train.run import Run
    from scitool.workflows.train.video import VideoData, train_unrolled

    plan = Run(
        invocation=invocation(context, force),
        output=output,
        weights=weights,
        from_scratch=from_scratch,
        steps=steps,
        minutes=minutes,
        leg_minutes=leg_minutes,
        learning_rate=learning_rate,
        workers=workers,
        seed=seed,
        device=device,
        resume=resume,
    )
    clips = VideoData(
        clips=data,
        validation=validation,
        mask=mask,
        frames=frames,
        first_pattern=first_pattern,
        bayer=bayer,
        relative_noise=relative_noise,
        batch_size=batch_size,
        patch_side=patch_size,
    )
    run.report_outcome(train_unrolled(plan, clips, upgrade, stages, light))


def stformer(
    context: typer.Context,
    data: Clips,
    output: run.Folder = Path("stformer-run"),
    validation: run.Validation = None,
    size: Annotated[
        Size | None, typer.Option(case_sensitive=False, help="Default: S. B and L start from random weights.")
    ] = None,
    preset: Annotated[
        Preset | None,
        typer.Option(case_sensitive=False, help="The paper's input and recipe: its first phase, or its second."),
    ] = None,
    mask: Mask = None,
    frames: options.FrameCount = None,
    first_pattern: options.FirstPattern = None,
    bayer: options.Bayer = None,
    relative_noise: RelativeNoise = None,
    weights: run.Start = None,
    from_scratch: run.FromScratch = False,
    steps: run.Steps = None,
    minutes: run.Minutes = None,
    leg_minutes: run.LegMinutes = None,
    workers: run.Workers = None,
    batch_size: run.BatchSize = None,
    patch_size: PatchSize = None,
    learning_rate: run.LearningRate = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    resume: run.Resume = False,
    force: options.Force = False,
) -> None:
    """Train STFormer. It starts from scratch, from the shipped weights or from a published checkpoint."""
    from scitool.workflows.train.run import Run
    from scitool.workflows.train.video import VideoData, train_stformer

    plan = Run(
        invocation=invocation(context, force),
        output=output,
        weights=weights,
        from_scratch=from_scratch,
        steps=steps,
        minutes=minutes,
        leg_minutes=leg_minutes,
        learning_rate=learning_rate,
        workers=workers,
        seed=seed,
        device=device,
        resume=resume,
    )
    clips = VideoData(
        clips=data,
        validation=validation,
        mask=mask,
        frames=frames,
        first_pattern=first_pattern,
        bayer=bayer,
        relative_noise=relative_noise,
        batch_size=batch_size,
        patch_side=patch_size,
    )
    run.report_outcome(train_stformer(plan, clips, size, preset))
