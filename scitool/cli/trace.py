"""`scitool trace`."""

from pathlib import Path
from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.console import invocation, report


def trace(
    context: typer.Context,
    raw: Annotated[str, typer.Argument(metavar="RAW", help="A capture. FILE:NAME picks an array.")],
    mask: options.Mask = None,
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="A label image, with 0 for none, or Fiji's .roi or RoiSet.zip.")
    ] = None,
    region: Annotated[
        list[str] | None, typer.Option(metavar="X,Y,W,H", help="A rectangle. Give it once for each.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="OUT.csv", help="Default: RAW.traces.csv.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A plot with error bands, as PNG, PDF or SVG.")
    ] = None,
    dff: Annotated[bool, typer.Option("--dff", help="Give dF/F, where F is each trace's median.")] = False,
    snapshots: options.Snapshots = None,
    force: options.Force = False,
    profile: options.ProfileName = None,
    bayer: options.Bayer = None,
    frames: options.FrameCount = None,
    first_pattern: options.FirstPattern = None,
    sequence_length: options.SequenceLength = None,
    select: options.Select = None,
    roi: options.Roi = None,
    dark: options.Dark = None,
    flat: options.Flat = None,
    white_level: options.WhiteLevel = None,
    align: options.Align = None,
    deflicker: options.Deflicker = False,
) -> None:
    """Each region's mean brightness in every frame, with a standard error, straight from the measurement."""
    from scitool.pipeline.preparation import CaptureOptions, scrutiny_for
    from scitool.workflows.trace import Tracing

    rig = options.rig(
        profile,
        mask=mask,
        bayer=bayer,
        frames=frames,
        first_pattern=first_pattern,
        sequence_length=sequence_length,
        select=select,
        roi=roi,
        dark=dark,
        flat=flat,
        white_level=white_level,
    )
    tracing = Tracing(
        invocation=invocation(context, force),
        profile=rig,
        capture_options=CaptureOptions(scrutiny=scrutiny_for(align), deflicker=deflicker),
        labels=labels,
        rectangles=[options.numbers(each, ",", 4, "--region", "X,Y,W,H") for each in region or []],
        snapshots=options.span(snapshots),
        relative=dff,
        output=output,
        plot=plot,
    )
    outcome = tracing.run(raw)
    report(f"wrote {' and '.join(map(str, outcome.written))}: {outcome.regions} traces of {outcome.frames} frames")
    if outcome.corrections:
        report(f"  rig corrected: {', '.join(outcome.corrections)}")
