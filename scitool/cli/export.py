"""The `scitool export` command."""

import math
from pathlib import Path
from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.console import invocation, report
from scitool.cli.wildcards import expanded
from scitool.core.errors import ScitoolError


def export(
    context: typer.Context,
    frames: Annotated[
        list[str], typer.Argument(metavar="FRAMES", help="Results, truths or captures. Several go side by side.")
    ],
    output: Annotated[
        Path,
        typer.Option(
            "-o",
            "--output",
            metavar="OUT",
            help=".mp4, .gif, .tif (ImageJ), .png, .pdf or .svg (a sheet), or a folder (a PNG a frame).",
        ),
    ],
    fps: Annotated[float, typer.Option(metavar="N", help="The playback rate.")] = 10.0,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="Once for each input. Default: the file names, if there are several."),
    ] = None,
    display: Annotated[
        str | None,
        typer.Option(
            "--range", metavar="LOW,HIGH", help="The values shown as black and white. Default: from the whole sequence."
        ),
    ] = None,
    gamma: Annotated[
        float, typer.Option(callback=options.positive, metavar="G", help="2.2 brightens a linear sensor's shadows.")
    ] = 1.0,
    times: Annotated[bool, typer.Option(help="Show frame times, where a result has them.")] = True,
    take: Annotated[str | None, typer.Option(metavar="A:B:STEP", help="Only these frames, counted from 0.")] = None,
    roi: Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="Only this region.")] = None,
    zoom: Annotated[int, typer.Option(min=1, max=64, metavar="N", help="Enlarge each pixel, with no smoothing.")] = 1,
    colormap: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of Matplotlib's, such as viridis. Its bar is drawn too.")
    ] = None,
    scale_bar: Annotated[bool, typer.Option(help="Draw one, where the pixel size is known.")] = True,
    kymograph: Annotated[
        str | None,
        typer.Option(metavar="X1,Y1,X2,Y2", help="Show this line against time, as .png, .pdf, .svg or .tif."),
    ] = None,
    profile: options.ProfileName = None,
    select: options.Select = None,
    force: options.Force = False,
) -> None:
    """Make a movie or a figure from frames.

    The output's ending picks a movie, a PNG sequence, an ImageJ stack or a sheet of frames. --kymograph shows one line
    against time.
    """
    from scitool.rendering.panels import Look
    from scitool.workflows.export import export_files

    look = Look(
        fps=fps,
        display=_range(display) if display else None,
        gamma=gamma,
        times=times,
        take=options.span(take, "--take", with_step=True),
        roi=options.numbers(roi, ",", 4, "--roi", "X,Y,W,H") if roi else None,
        zoom=zoom,
        colormap=colormap,
        scale_bar=scale_bar,
        kymograph=options.numbers(kymograph, ",", 4, "--kymograph", "X1,Y1,X2,Y2") if kymograph else None,
    )
    sensor = options.rig(profile, select=select).sensor
    export_files(expanded(frames), label or [], output, look, sensor, invocation(context, force))
    report(f"wrote {output}")


def _range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise ScitoolError(f"--range cannot be {text!r}. Give two rising numbers, as in 0,255.")
    return low, high
