"""`scitool view` and `scitool watch`."""

from pathlib import Path
from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.console import invocation, report
from scitool.cli.reconstruct import report_outcome
from scitool.cli.wildcards import expanded
from scitool.core.errors import ScitoolError


def view(
    frames: Annotated[
        list[str], typer.Argument(metavar="FRAMES...", help="Results, truths or captures, and a result's uncertainty.")
    ],
    port: options.Port = None,
    no_browser: options.NoBrowser = False,
    profile: options.ProfileName = None,
    select: options.Select = None,
) -> None:
    """Play, zoom, measure and compare frames on a local page."""
    from scitool.workflows import view as viewing
    from scitool.workflows.page import Page

    viewing.view(expanded(frames), options.rig(profile, select=select).sensor, Page(port, not no_browser, report))


def watch(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where the camera's software saves.")],
    mask: Annotated[
        str | None, typer.Option(metavar="FILE", help="The mask. Default: the profile's, or FOLDER's file named mask.")
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("-o", "--output", metavar="OUT", help="Save every snapshot's frames, as `reconstruct` does."),
    ] = None,
    stop_after: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="End at this many snapshots, counted across resumes.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Add the folder's newer files to the result.")] = False,
    force: options.Force = False,
    port: options.Port = None,
    no_browser: options.NoBrowser = False,
    preview: Annotated[bool, typer.Option("--preview/--no-preview", help="Also write an MP4 at the end.")] = False,
    uncertainty: options.Uncertainty = None,
    positions: options.Positions = None,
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
    peak: options.Peak = None,
    noise: options.Noise = None,
    method: options.Method = "auto",
    effort: options.Effort = "standard",
    weights: options.Weights = None,
    iterations: options.Iterations = None,
    tv_weight: options.TvWeight = None,
    precision: options.Precision = "auto",
    device: options.Device = "auto",
) -> None:
    """Reconstruct each file that a camera adds, and show the newest with gauges. For speed, add --method gap-tv."""
    from scitool.methods.method import MethodOptions
    from scitool.pipeline.preparation import CaptureOptions, scrutiny_for
    from scitool.workflows.page import Page
    from scitool.workflows.reconstruct import Destination
    from scitool.workflows.watch import watch_folder
    from scitool.workflows.watch.settings import Watch

    if not output and (resume or preview or uncertainty or positions):
        raise ScitoolError("--resume, --preview, --uncertainty and --positions belong to a saved result. Add -o OUT.")
    settings = Watch(
        invocation=invocation(context, force),
        folder=folder,
        profile=options.rig(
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
        ),
        method=method,
        method_options=MethodOptions(
            weights=weights,
            device=device,
            iterations=iterations,
            tv_weight=tv_weight,
            effort=effort,
            precision=precision,
            uncertainty=bool(uncertainty),
        ),
        capture_options=CaptureOptions(peak=peak, noise=noise, scrutiny=scrutiny_for(align), deflicker=deflicker),
        destination=Destination(output, preview, uncertainty, positions) if output else None,
        resume=resume,
        stop_after=stop_after,
    )
    if outcome := watch_folder(settings, Page(port, not no_browser, report)):
        report_outcome(outcome)
    elif output:
        report("No snapshot arrived, so nothing was written.")
