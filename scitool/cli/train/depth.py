"""`scitool train sidert`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.console import invocation
from scitool.cli.train import run


class Preset(StrEnum):
    PAPER = "paper"


def sidert(
    context: typer.Context,
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A folder with rgb/ and depth/, whose files pair by name.")
    ],
    output: run.Folder = Path("sidert-run"),
    validation: run.Validation = None,
    protocol: Annotated[
        options.DepthProtocol,
        typer.Option(case_sensitive=False, help="Gives the depth PNGs' unit and the greatest depth."),
    ] = options.DepthProtocol.NYU,
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="dinov2 (default), dinov2-base, swin-t, swin-s, swin-b, swin-l, or a folder."
        ),
    ] = None,
    train_encoder: Annotated[bool, typer.Option("--train-encoder", help="Train the encoder too.")] = False,
    adapt_encoder: Annotated[
        bool, typer.Option("--adapt-encoder", help="Train low-rank updates of the encoder, which keep the file small.")
    ] = False,
    preset: Annotated[
        Preset | None,
        typer.Option(case_sensitive=False, help="Full-size crops, Adam, 160 epochs, and the encoder trained."),
    ] = None,
    focal_length: Annotated[
        float | None,
        typer.Option(
            callback=options.positive, metavar="PX", help="The pictures' focal length. Default: the protocol's camera."
        ),
    ] = None,
    input_width: Annotated[
        int | None,
        typer.Option(min=32, max=1536, metavar="PX", help="The network sees pictures this wide. Wider is sharper."),
    ] = None,
    views: Annotated[
        int, typer.Option(min=1, metavar="N", help="Augmented views of each picture, for a frozen encoder.")
    ] = 4,
    weights: Annotated[
        str | None,
        typer.Option(metavar="W", help="Start from sidert-dinov2, sidert-swin-t or a file. Default: a new decoder."),
    ] = None,
    scenery: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Train the head of this name, such as outdoor, and keep the start's others."),
    ] = None,
    steps: run.Steps = None,
    minutes: run.Minutes = None,
    leg_minutes: run.LegMinutes = None,
    workers: run.Workers = None,
    batch_size: Annotated[int, typer.Option(min=1, max=4096, metavar="N", help="Pictures per step and process.")] = 6,
    learning_rate: run.LearningRate = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    resume: run.Resume = False,
    force: options.Force = False,
) -> None:
    """Train the depth network on pairs of pictures and depth maps. Use the result with `depth --weights`."""
    from scitool.depth.sidert import locate
    from scitool.workflows.train.depth import DepthTraining
    from scitool.workflows.train.run import Run

    plan = Run(
        invocation=invocation(context, force),
        output=output,
        weights=locate(weights) if weights else None,
        steps=steps,
        minutes=minutes,
        leg_minutes=leg_minutes,
        learning_rate=learning_rate,
        workers=workers,
        seed=seed,
        device=device,
        resume=resume,
    )
    training = DepthTraining(
        pairs=data,
        validation=validation,
        protocol=protocol.value,
        encoder=encoder,
        train_encoder=train_encoder,
        adapt_encoder=adapt_encoder,
        as_in_paper=bool(preset),
        focal_px=focal_length,
        input_width=input_width,
        views=views,
        batch_size=batch_size,
        scenery=scenery and scenery.strip().lower(),
    )
    run.report_outcome(training.run(plan))
