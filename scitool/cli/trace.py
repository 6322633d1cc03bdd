"""The `scitool trace` command."""

from pathlib import Path
from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.console import invocation, report
from scitool.cli.flag_groups import CorrectionFlags, RigFlags
from scitool.core.wording import joined


def trace(
    context: typer.Context,
    raw: Annotated[str, typer.Argument(metavar="RAW", help="A capture. FILE:NAME picks an array.")],
    rig: RigFlags,
    flags: CorrectionFlags,
    labels: Annotated[
        str | None, typer.Option(metavar="FILE", help="A label image, with 0 for none, or Fiji's .roi or RoiSet.zip.")
    ] = None,
    region: Annotated[
        list[str] | None, typer.Option(metavar="X,Y,W,H", help="A rectangle. Give it once for each.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="OUT.csv", help="Default: RAW.traces.csv, or RAW.motion.csv."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A plot with error bands, as PNG, PDF or SVG.")
    ] = None,
    dff: Annotated[bool, typer.Option("--dff", help="Give dF/F, where F is each trace's median.")] = False,
    motion: Annotated[
        bool, typer.Option("--motion", help="Give each region's displacement in x and y, not its brightness.")
    ] = False,
    spectrum: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Each trace's amplitude spectrum, as CSV or a plot. Prints the peaks."),
    ] = None,
    snapshots: options.Snapshots = None,
    force: options.Force = False,
) -> None:
    """Measure regions' brightness or motion in every frame.

    The values and their standard errors come straight from the measurement, with no picture prior.
    """
    from scitool.workflows.trace import Tracing

    tracing = Tracing(
        invocation=invocation(context, force),
        profile=rig.load_profile(),
        settings=flags.settings(),
        labels=labels,
        rectangles=[options.numbers(each, ",", 4, "--region", "X,Y,W,H") for each in region or []],
        snapshots=options.span(snapshots),
        relative=dff,
        output=output,
        plot=plot,
        motion=motion,
        spectrum=spectrum,
    )
    outcome = tracing.run(raw)
    traces = f"{outcome.regions} trace{'' if outcome.regions == 1 else 's'}"
    report(f"wrote {joined(map(str, outcome.written))}: {traces} of {outcome.frames} frames")
    if outcome.corrections:
        report(f"  rig corrected: {', '.join(outcome.corrections)}")
    for line in outcome.peaks:
        report(line)
