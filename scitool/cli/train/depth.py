"""`scitool train sidert`."""

import math
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.train import run
from scitool.errors import ScitoolError

_FROZEN_RATE, _FINE_TUNING_RATE, _PAPER_RATE = 1e-3, 2e-4, 1e-4
_PAPER_EPOCHS = 160
_RANK = 16
_PAPER_CROPS = {"nyu": (416, 512), "kitti": (352, 704)}
_PIXELS = {"dinov2": 280 * 378, "swin": 224 * 298}


class Preset(StrEnum):
    PAPER = "paper"


def sidert(
    context: typer.Context,
    data: Annotated[Path, typer.Argument(help="A folder with rgb/ and depth/, whose files pair by name.")],
    output: run.Folder = Path("sidert-run"),
    validation: run.Validation = None,
    protocol: Annotated[
        options.DepthProtocol,
        typer.Option(case_sensitive=False, help="Gives the depth PNGs' unit and the greatest depth."),
    ] = options.DepthProtocol.NYU,
    encoder: Annotated[
        str | None, typer.Option(metavar="NAME", help="dinov2 (default), swin-t, swin-s, swin-b, swin-l, or a folder.")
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
    steps: run.Steps = None,
    minutes: run.Minutes = None,
    batch_size: Annotated[int, typer.Option(min=1, max=4096, metavar="N", help="Pictures per step and process.")] = 6,
    learning_rate: run.LearningRate = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    resume: run.Resume = False,
    force: options.Force = False,
) -> None:
    """Train the depth network on pairs of pictures and depth maps. Use the result with `depth --weights`."""
    from scitool.depth import encoders
    from scitool.depth.low_rank import adapt
    from scitool.depth.sidert import MAX_PIXELS, Setup, SideRT, load_sidert, locate, signature
    from scitool.evaluation.depth_metrics import PROTOCOLS
    from scitool.training.depth_data import split_pairs
    from scitool.training.depth_task import DepthTask

    name = (encoder or ("swin-t" if preset else "dinov2")).lower()
    published = encoders.ENCODERS.get(name)
    folder = None if published or not encoder else Path(encoder)
    if folder and not folder.is_dir():
        raise ScitoolError(f"{encoder} is neither a folder nor one of {', '.join(encoders.ENCODERS)}. Check the name.")
    plan = run.Run(
        context,
        output,
        locate(weights) if weights else None,
        False,
        steps,
        minutes,
        learning_rate,
        seed,
        device,
        resume,
        force,
    )
    start, rules = plan.start(None), PROTOCOLS[protocol.value]
    whole = train_encoder or bool(preset)

    def task(_: str) -> DepthTask:
        pairs, held_out = split_pairs(data, validation, rules)
        height, width = pairs[0].picture().values.shape[:2]
        if start:
            model = load_sidert(start, folder or (encoders.fetch(published) if encoder and published else None))
            if whole and not model.setup.encoder_trained:
                model.setup, model.trained_encoder = replace(model.setup, encoder_trained=True), model.encoder
        else:
            source = encoders.fetch(published) if published else Path(str(folder))
            backbone = encoders.load_encoder(source)
            pixels = height * width if preset else min(_PIXELS[backbone.config.model_type], height * width)
            repository, revision = (
                (published.repository, source.name) if published else (None, None)
            )  # The folder is named by commit.
            model = SideRT(
                backbone, Setup(repository, revision, signature(backbone), whole, pixels, 1.0, rules.max_depth)
            )
        if input_width and not resume:
            model.setup = replace(model.setup, pixels=min(input_width**2 * height // width, MAX_PIXELS))
        if adapt_encoder and not model.setup.rank:
            model.setup, model.updates = replace(model.setup, rank=_RANK), adapt(model.encoder, _RANK)
        scale = math.sqrt(math.prod(model.input_size((height, width))) / (height * width))
        if not resume:
            focal_px = (focal_length or rules.focal_per_width * width) * scale
            model.setup = replace(model.setup, focal_px=focal_px, max_depth=rules.max_depth)
        crop, epochs = (_PAPER_CROPS[protocol.value], _PAPER_EPOCHS) if preset else (None, None)
        return DepthTask(model, pairs, held_out, batch_size, views, crop, epochs, seed)

    plan.carry_out(task, start, _PAPER_RATE if whole else _FINE_TUNING_RATE if start else _FROZEN_RATE, adam_only=whole)
