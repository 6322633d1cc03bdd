"""`scitool train unrolled` and `scitool train stformer`."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scitool.cli import options
from scitool.cli.train import run
from scitool.errors import ScitoolError

if TYPE_CHECKING:
    from scitool.training.video_task import Rig

_SCRATCH_RATE, _FINE_TUNING_RATE = 1.5e-3, 2e-4
_BATCH_SIZES = {"cpu": 2, "cuda": 16}
_MIN_MASK_SIDE = 16

Clips = Annotated[Path, typer.Argument(help="A folder of videos, array files or folders of images.")]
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
    S = "S"
    B = "B"
    L = "L"


class Preset(StrEnum):
    PAPER = "paper"
    PAPER_FINE_TUNE = "paper-fine-tune"


# Patch side, Adam's rate and epochs of the paper's two phases.
_PRESETS = {Preset.PAPER: (128, 1e-4, 100), Preset.PAPER_FINE_TUNE: (256, 1e-5, 20)}


def _rig(mask: str | None, frames: int | None, first: int | None, bayer: str | None, noise: float | None) -> "Rig":
    from scitool.camera.bayer import parse_order
    from scitool.camera.coding import select_masks
    from scitool.io.roles import open_mask
    from scitool.training.video_task import Rig

    if first and not mask:
        raise ScitoolError("--first-pattern picks patterns out of a mask file. Give it with --mask.")
    patterns = select_masks(open_mask(mask), frames, first or 0).patterns if mask else None
    if patterns is not None and min(patterns.shape[1:]) < _MIN_MASK_SIDE:
        raise ScitoolError(f"{mask} is too small to train on. Give a mask of {_MIN_MASK_SIDE} pixels a side or more.")
    return Rig(patterns, frames if patterns is None else len(patterns), parse_order(bayer) if bayer else None, noise)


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
    steps: run.Steps = None,
    minutes: run.Minutes = None,
    batch_size: run.BatchSize = None,
    patch_size: PatchSize = None,
    learning_rate: run.LearningRate = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    resume: run.Resume = False,
    force: options.Force = False,
) -> None:
    """Train the default method on captures simulated from your clips. Use the result with `reconstruct --weights`."""
    from scitool.reconstruction.networks import load_network
    from scitool.reconstruction.unrolled_network import Architecture, UnrolledNetwork
    from scitool.training.clips import load_split
    from scitool.training.video_task import VideoTask

    rig = _rig(mask, frames, first_pattern, bayer, relative_noise)
    plan = run.Run(context, output, weights, from_scratch, steps, minutes, learning_rate, seed, device, resume, force)
    start = plan.start("unrolled-bayer" if bayer else "unrolled-gray")
    if start:
        start.check_network(UnrolledNetwork.name)
    model = load_network(start, add_colour=bool(bayer)) if start else UnrolledNetwork(Architecture(bool(bayer)))
    if start and model.architecture.colour and not bayer:
        raise ScitoolError(f"{start.path} holds weights for Bayer captures. Add --bayer, or start from gray ones.")

    def task(kind: str) -> VideoTask:
        clips = load_split(data, validation, colour=bool(bayer))
        return VideoTask(model, *clips, rig, batch_size or _BATCH_SIZES[kind], patch_size)

    plan.carry_out(task, start, _FINE_TUNING_RATE if start else _SCRATCH_RATE, adam_only=False)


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
    batch_size: run.BatchSize = None,
    patch_size: PatchSize = None,
    learning_rate: run.LearningRate = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    resume: run.Resume = False,
    force: options.Force = False,
) -> None:
    """Train STFormer, from scratch, from the shipped weights or from a published checkpoint."""
    from scitool.reconstruction.networks import load_network
    from scitool.reconstruction.stformer_network import SIZES, Architecture, STFormer
    from scitool.training.clips import load_split
    from scitool.training.video_task import VideoTask

    rig = _rig(mask, frames, first_pattern, bayer, relative_noise)
    plan = run.Run(context, output, weights, from_scratch, steps, minutes, learning_rate, seed, device, resume, force)
    if preset == Preset.PAPER_FINE_TUNE and not (weights or resume):
        raise ScitoolError("--preset paper-fine-tune continues from the first phase. Give its result with --weights.")
    start = plan.start("stformer-s" if size in (None, Size.S) and not (bayer or preset) else None)
    if start:
        start.check_network(STFormer.name)
        model = load_network(start)
    else:
        shape, expects = SIZES[size or Size.S], "paper" if preset else "gap-tv" if bayer else "gap-tv-flow"
        model = STFormer(Architecture(*shape, rig.frames or 8, bool(bayer), expects))
    assert isinstance(model, STFormer)
    made = model.architecture
    if start and (made.colour != bool(bayer) or (size and SIZES[size] != (made.width, made.layers))):
        raise ScitoolError(
            f"{start.path} holds {'Bayer' if made.colour else 'gray'} weights of width {made.width} with "
            f"{made.layers} layers. Make --bayer and --size agree with that, or use --from-scratch."
        )
    if made.input == "paper":
        if start and rig.frames not in (None, made.frames):
            raise ScitoolError(
                f"{start.path} is tied to {made.frames} frames, not {rig.frames}. "
                "Leave out --weights to start from weights that take any number."
            )
        rig = replace(rig, frames=made.frames)
    side, rate, epochs = _PRESETS[preset] if preset else (None, _FINE_TUNING_RATE if start else _SCRATCH_RATE, None)

    def task(kind: str) -> VideoTask:
        clips = load_split(data, validation, colour=bool(bayer))
        return VideoTask(
            model, *clips, rig, batch_size or (1 if preset else _BATCH_SIZES[kind]), patch_size or side, epochs
        )

    plan.carry_out(task, start, rate, adam_only=bool(preset))
