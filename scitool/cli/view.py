"""The `scitool view` and `scitool watch` commands."""

from pathlib import Path
from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.console import invocation, report
from scitool.cli.flag_groups import MethodFlags, Peak, RigFlags
from scitool.cli.reconstruct import report_outcome
from scitool.cli.wildcards import expanded
from scitool.core.errors import ScitoolError


def view(
    frames: Annotated[
        list[str], typer.Argument(metavar="FRAMES", help="Results, truths or captures, and a result's uncertainty.")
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
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER", help="Where the camera's software saves. A file named mask in it is the default mask."
        ),
    ],
    rig: RigFlags,
    flags: MethodFlags,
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
    peak: Peak = None,
) -> None:
    """Reconstruct each file as a camera saves it.

    Shows the newest frames on a local page, with gauges for aligning the rig. For speed, add --method gap-tv.
    """
    from scitool.workflows.page import Page
    from scitool.workflows.reconstruct import Destination
    from scitool.workflows.watch import watch_folder
    from scitool.workflows.watch.settings import Watch

    if not output and (resume or preview or uncertainty or positions):
        raise ScitoolError("--resume, --preview, --uncertainty and --positions belong to a saved result. Add -o OUT.")
    job = Watch(
        invocation=invocation(context, force),
        folder=folder,
        profile=rig.load_profile(),
        settings=flags.settings(peak=peak, uncertainty=bool(uncertainty)),
        destination=Destination(output, preview, uncertainty, positions) if output else None,
        resume=resume,
        stop_after=stop_after,
    )
    if outcome := watch_folder(job, Page(port, not no_browser, report)):
        report_outcome(outcome)
    elif output:
        report("No snapshot arrived, so nothing was written.")
