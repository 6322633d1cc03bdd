"""The `scitool depth` command."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.console import invocation, report
from scitool.cli.wildcards import expanded
from scitool.core.wording import FOCAL_LENGTH_IN_PIXELS

_MAX_FOCAL_PX = 10_000_000


def _pixels(text: str) -> float:
    """Read a focal length, and say how to convert one that is given in millimetres."""
    if text.strip().lower().endswith("mm"):
        raise typer.BadParameter(f"{text} is in millimetres, but pixels are needed. {FOCAL_LENGTH_IN_PIXELS}.")
    with suppress(ValueError):
        if 0 < float(text) <= _MAX_FOCAL_PX:
            return float(text)
    raise typer.BadParameter(f"give a number of pixels above 0, and at most {_MAX_FOCAL_PX:,}.")


def depth(
    context: typer.Context,
    images: Annotated[
        list[str], typer.Argument(metavar="IMAGES", help="Pictures, folders of them, videos or reconstructions.")
    ],
    output: options.OutputFolder = Path("depth"),
    weights: Annotated[
        str, typer.Option(metavar="W", help="sidert-dinov2, sidert-dinov2-base, sidert-swin-t or a file.")
    ] = "sidert-dinov2",
    focal_length: Annotated[
        float | None,
        typer.Option(parser=_pixels, metavar="PX", help="In pixels. Default: from the profile, or from EXIF."),
    ] = None,
    profile: options.ProfileName = None,
    select: options.Select = None,
    scenery: Annotated[
        str | None, typer.Option(metavar="NAME", help="indoor or outdoor. Default: chosen for each picture.")
    ] = None,
    steady: Annotated[bool, typer.Option("--steady/--no-steady", help="Hold a video's metres steady.")] = True,
    png: Annotated[bool, typer.Option("--png", help="Also write 16-bit PNG, in millimetres.")] = False,
    ply: Annotated[bool, typer.Option("--ply", help="Also write a point cloud.")] = False,
    movie: Annotated[
        bool, typer.Option("--movie", help="Also write depth.mp4, with one colour range throughout.")
    ] = False,
    fps: Annotated[float, typer.Option(metavar="N", help="The movie's playback rate.")] = 10.0,
    encoder: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A local copy of the encoder, for use offline.")
    ] = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    resume: Annotated[bool, typer.Option("--resume", help="Pass over the inputs that are already done.")] = False,
    force: options.Force = False,
) -> None:
    """Estimate metres for every pixel. Writes STEM.tif and STEM.preview.png for each input."""
    from scitool.rendering.panels import Look
    from scitool.workflows.depth import DepthOptions, Outputs, estimate_depths
    from scitool.workflows.invocation import raise_for

    rig = options.rig(profile, select=select)
    outcome = estimate_depths(
        expanded(images),
        Outputs(folder=output, png=png, ply=ply, movie=Look(fps) if movie else None),
        invocation(context, force),
        DepthOptions(
            weights=weights,
            encoder=encoder,
            device=device,
            precision=precision,
            focal_px=focal_length or rig.lens.focal_length_px,
            sensor=rig.sensor,
            scenery=scenery,
            steady=steady,
        ),
        resume=resume,
    )
    if outcome.already_done:
        report(f"{outcome.already_done} of the inputs are already done")
    if outcome.maps:
        beside = [name for name, is_written in (("a preview", True), ("a PNG", png), ("a PLY", ply)) if is_written]
        others = f"; the same for {len(outcome.maps) - 1} more of the inputs" if len(outcome.maps) > 1 else ""
        report(f"wrote {outcome.maps[0]}, in metres, with {' and '.join(beside)}{others}")
    if outcome.sceneries:
        report(f"  taken as {', '.join(f'{name}: {count}' for name, count in outcome.sceneries.most_common())}")
    if outcome.steadied:
        report(f"  videos held steady: {outcome.steadied} (--no-steady estimates each frame alone)")
    if outcome.movie:
        report(f"wrote {outcome.movie}")
    raise_for(outcome.failed, len(outcome.maps) + outcome.already_done + len(outcome.failed), "inputs")
