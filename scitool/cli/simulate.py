"""The `scitool simulate` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.console import invocation, report


class Format(StrEnum):
    """A simulated capture can be written in any of these file formats."""

    MAT = "mat"
    TIF = "tif"
    H5 = "h5"
    NPY = "npy"
    RAW = "raw"


def simulate(
    context: typer.Context,
    source: options.Source = None,
    output: options.OutputFolder = Path(),
    scene: options.SceneName = None,
    mask: Annotated[str | None, typer.Option(metavar="FILE", help="A mask file. Default: a seeded mask.")] = None,
    mask_kind: options.MaskFamily = None,
    density: options.Density = None,
    feature: Annotated[
        int | None,
        typer.Option(min=1, max=1024, metavar="PX", help="The side of the mask's features. Default: 1, or 2 if gray."),
    ] = None,
    photons: Annotated[
        float | None,
        typer.Option(
            callback=options.positive,
            max=1e9,
            metavar="N",
            help="Shot noise: the photons that white gives an open pixel in one frame. It overrules --level.",
        ),
    ] = None,
    frames: Annotated[
        int | None, typer.Option(min=1, metavar="B", help="Frames per snapshot. Default: 8, or all of a mask file's.")
    ] = None,
    first_pattern: options.FirstPattern = None,
    sequence_length: options.SequenceLength = None,
    bayer: options.Bayer = None,
    profile: options.ProfileName = None,
    select: options.Select = None,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="Crop and scale the source to this size.")] = None,
    snapshots: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many. Default: all of a source, or 4 of the scene.")
    ] = None,
    noise: Annotated[
        float,
        typer.Option(
            callback=options.not_negative,
            metavar="V",
            help="Gaussian noise's standard deviation, in the measurement's units.",
        ),
    ] = 0.0,
    file_format: Annotated[
        Format | None,
        typer.Option("--format", case_sensitive=False, help="raw needs a profile. Default: mat, or tif if live."),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Save a file for each snapshot, as a camera does, for `watch`.")
    ] = False,
    rate: Annotated[
        float, typer.Option(callback=options.positive, metavar="N", help="Snapshots a second, if live.")
    ] = 5.0,
    seed: options.Seed = 0,
    force: options.Force = False,
    level: Annotated[
        float,
        typer.Option(
            callback=options.positive,
            max=100,
            metavar="SHARE",
            help="With a profile's sensor: how much of its range white fills. Above 1 it saturates.",
        ),
    ] = 0.9,
    vignette: Annotated[
        float,
        typer.Option(
            callback=options.not_negative,
            max=0.9,
            metavar="SHARE",
            help="With a profile's sensor: the share of light lost in the corners.",
        ),
    ] = 0.0,
    calibration: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=1024,
            metavar="N",
            help="With a profile's sensor: also write captures for `calibrate`, with N repeats.",
        ),
    ] = None,
) -> None:
    """Make a capture from known frames. Writes raw.mat, mask.mat and truth.mat."""
    from scitool.workflows.simulate import Simulation

    rig = options.rig(
        profile,
        mask=mask,
        bayer=bayer,
        frames=frames,
        first_pattern=first_pattern,
        sequence_length=sequence_length,
        select=select,
    )
    rig = rig.overridden(coding={"mask_kind": mask_kind and mask_kind.value})
    simulation = Simulation(
        invocation=invocation(context, force),
        source=source,
        profile=rig,
        scene=scene,
        seed=seed,
        size=options.size(size),
        snapshots=snapshots,
        noise=noise,
        density=density,
        feature=feature,
        photons=photons,
        level=level,
        vignetting=vignette,
        calibration_repeats=calibration,
    )
    if live:
        from scitool.workflows.simulate_live import play

        report(f"wrote {play(simulation, output, (file_format or Format.TIF).value, rate)} snapshots in {output}")
        return
    for path, stack in simulation.write(output, (file_format or Format.MAT).value).items():
        colour = " RGB" if stack.is_colour else ""
        report(f"wrote {path}: {len(stack)} of {stack.size[1]}x{stack.size[0]}{colour}")
