"""The `scitool reconstruct` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from scitool.cli import options
from scitool.cli.console import invocation, report
from scitool.cli.flag_groups import MethodFlags, Peak, RigFlags
from scitool.cli.preloading import preload_torch
from scitool.cli.wildcards import expanded
from scitool.core.interpreter import importing

if TYPE_CHECKING:
    from scitool.workflows.reconstruct import Outcome


def reconstruct(
    context: typer.Context,
    raw: Annotated[
        list[str], typer.Argument(metavar="RAW", help="Captures, or a folder of them. FILE:NAME picks an array.")
    ],
    rig: RigFlags,
    flags: MethodFlags,
    output: Annotated[
        str | None,
        typer.Option(
            "-o",
            "--output",
            metavar="OUT",
            help="A .tif, .ome.tif, .mat, .h5, .npy, .npz, .mp4 or .gif file, or a folder.",
        ),
    ] = None,
    preview: Annotated[
        bool | None, typer.Option("--preview/--no-preview", help="Also write an MP4. Default: unless -o names a file.")
    ] = None,
    uncertainty: options.Uncertainty = None,
    positions: options.Positions = None,
    force: options.Force = False,
    peak: Peak = None,
    snapshots: options.Snapshots = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue an unfinished run, also with --force.")] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, max=256, metavar="N", help="Start a local Dask cluster.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this Dask cluster.")] = None,
) -> None:
    """Get the frames back from snapshots. Writes RAW.METHOD.tif and a preview movie."""
    with importing():
        if flags.takes_default:
            preload_torch()
        from scitool.workflows.reconstruct import Destination, Reconstruction

    job = Reconstruction(
        invocation=invocation(context, force),
        profile=rig.load_profile(),
        settings=flags.settings(peak=peak, uncertainty=bool(uncertainty), workers=workers, scheduler=scheduler),
        destination=Destination(output, preview, uncertainty, positions),
        snapshots=options.span(snapshots),
        resume=resume,
    )
    job.run(expanded(raw), report_outcome)


def report_outcome(outcome: "Outcome") -> None:
    """Print what was written for one capture, and what was found in it."""
    from scitool.io.formats import images

    if not outcome.written:
        report(f"{outcome.spec} is already done")
        return
    record = outcome.record
    count, height, width, *colour = record.shape
    kind = f"RGB (from {record.bayer})" if colour else "gray"
    names = ", ".join(map(str, outcome.written))
    report(f"wrote {names}: {count} {kind} frames of {width}x{height} pixels in {record.seconds:.1f} s")
    if colour and outcome.written[0].suffix.lower() in images.TIFF_ENDINGS and not images.is_ome(outcome.written[0]):
        report("  ImageJ cannot open float RGB: for Fiji, use -o NAME.ome.tif, or `scitool export` to a .tif")
    levels = f"peak {record.peak:.4g} and noise {record.noise:.3g} in the measurement's units"
    report(f"  residual {record.relative_residual:.2%} of the measurement; {levels}")
    if outcome.corrections:
        report(f"  rig corrected: {', '.join(outcome.corrections)}")
    if gains := record.frame_gains:
        size = f"whole frames are {min(gains):.2f} to {max(gains):.2f} times as bright as their snapshot's usual one"
        fate = (
            "That is kept. If the rig causes it, add --deflicker." if record.flicker == "kept" else "That is taken out."
        )
        report(f"  gains: {size}. {fate}")
    saturated, dead = record.saturated_pixels, record.dead_pixels
    if saturated or dead:
        kinds = "hot or dead" if record.rig and record.rig.get("hot_pixels") else "dead"
        report(f"  left out: {saturated} saturated pixels over all snapshots, and {dead} {kinds} pixels")
