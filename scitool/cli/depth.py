"""The `scitool depth` command."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scitool.cli import options
from scitool.cli.console import invocation, report
from scitool.cli.wildcards import expanded
from scitool.core.errors import ScitoolError, first_few
from scitool.core.wording import FOCAL_LENGTH_IN_PIXELS, joined

if TYPE_CHECKING:
    from scitool.io.records import DepthRecord

_MAX_FOCAL_PX = 10_000_000
_MOST_NAMED = 10


def _pixels(text: str) -> float:
    """Read a focal length, and say how to convert one that is given in millimetres."""
    if text.strip().lower().endswith("mm"):
        raise typer.BadParameter(f"{text} is in millimetres, but pixels are needed. {FOCAL_LENGTH_IN_PIXELS}.")
    with suppress(ValueError):
        if 0 < float(text) <= _MAX_FOCAL_PX:
            return float(text)
    raise typer.BadParameter(f"give a number of pixels above 0, and at most {_MAX_FOCAL_PX:,}.")


def _distance(text: str) -> tuple[int, int, float]:
    """Read X,Y=METRES."""
    if match := re.fullmatch(r"\s*(\d{1,9})\s*,\s*(\d{1,9})\s*=(.*?)m?\s*", text):
        with suppress(ValueError):
            return int(match[1]), int(match[2]), float(match[3])
    raise ScitoolError(f"--distance cannot be {text!r}. Give a pixel's column and row, and metres, as 320,240=0.85.")


def _report_findings(records: "dict[str, DepthRecord]") -> None:
    """Print what was decided for the inputs."""
    if sceneries := Counter(each.sceneries[0] for each in records.values() if each.sceneries):
        report(f"  taken as {', '.join(f'{name}: {count}' for name, count in sceneries.most_common())}")
    if barred := [name for name, each in records.items() if each.scene]:
        report(f"  bars left without depth: {first_few(barred, _MOST_NAMED)}")
    if steadied := sum(each.steadied for each in records.values()):
        report(f"  videos held steady: {steadied} (--no-steady estimates each frame alone)")
    for name, each in records.items():
        if (fit := each.distance_fit) and len(each.distances) > 1:
            fitted = "scale and offset" if fit.offset is not None else "the scale alone, since they tell no offset"
            report(
                f"  {name}: the distances disagree by {fit.disagreement:.1%} about the scale; "
                f"fitted {fitted}, within {fit.miss:.1%}"
            )


def depth(
    context: typer.Context,
    images: Annotated[
        list[str], typer.Argument(metavar="IMAGES", help="Pictures, folders of them, videos or reconstructions.")
    ],
    output: options.OutputFolder = Path("depth"),
    weights: Annotated[
        str,
        typer.Option(
            metavar="W",
            help="sidert-dinov2, sidert-dinov2-base, sidert-swin-t, a file, or OWNER/MODEL on Hugging Face.",
        ),
    ] = "sidert-dinov2",
    focal_length: Annotated[
        float | None,
        typer.Option(parser=_pixels, metavar="PX", help="In pixels. Default: from the profile, or from EXIF."),
    ] = None,
    distance: Annotated[
        list[str] | None,
        typer.Option(
            metavar="X,Y=METRES",
            help="The known depth, along the lens's axis, of the pixel in column X and row Y from the top left. "
            "It fixes the scale. Repeat the flag for more pixels.",
        ),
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
    """Estimate the depth of every pixel. Writes STEM.tif and STEM.preview.png for each input."""
    from scitool.depth.distances import known_distances
    from scitool.rendering.panels import Look
    from scitool.workflows.depth import DepthOptions, Outputs, estimate_depths
    from scitool.workflows.invocation import raise_for

    if distance and (stray := [each for each in images if re.fullmatch(r"\d+,\d+=[\d.]+m?", each)]):
        raise ScitoolError(f"{stray[0]} looks like a distance. Put --distance before each one.")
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
            distances=known_distances(map(_distance, distance or [])),
        ),
        resume=resume,
    )
    if outcome.already_done:
        report(f"{outcome.already_done} of the inputs are already done")
    if outcome.maps:
        beside = [name for name, is_written in (("a preview", True), ("a PNG", png), ("a PLY", ply)) if is_written]
        others = f"; the same for {len(outcome.maps) - 1} more of the inputs" if len(outcome.maps) > 1 else ""
        relative = sum(each.unit == "relative" for each in outcome.records.values())
        unit = "as relative depth" if relative == len(outcome.records) and not distance else "in metres"
        unit += f" except for what is marked relative in {relative}" if relative and unit == "in metres" else ""
        report(f"wrote {outcome.maps[0]} with {joined(beside)}{others}, {unit}")
    _report_findings(outcome.records)
    if outcome.movie:
        report(f"wrote {outcome.movie}")
    raise_for(outcome.failed, len(outcome.maps) + outcome.already_done + len(outcome.failed), "inputs")
