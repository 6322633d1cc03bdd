"""`scitool reconstruct`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scitool.cli import options
from scitool.cli.console import invocation, report
from scitool.cli.wildcards import expanded
from scitool.core.errors import ScitoolError

if TYPE_CHECKING:
    from scitool.workflows.reconstruct import Outcome

_CAPTURE, _METHOD, _LONG = "The capture", "The method", "Long captures"


def reconstruct(
    context: typer.Context,
    raw: Annotated[
        list[str], typer.Argument(metavar="RAW...", help="Captures, or a folder of them. FILE:NAME picks an array.")
    ],
    mask: options.Mask = None,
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
    force: options.Force = False,
    profile: options.ProfileName = None,
    bayer: options.Bayer = None,
    frames: options.FrameCount = None,
    first_pattern: options.FirstPattern = None,
    sequence_length: options.SequenceLength = None,
    select: options.Select = None,
    roi: Annotated[
        str | None, typer.Option(metavar="X,Y,W,H", help="Use only this region.", rich_help_panel=_CAPTURE)
    ] = None,
    dark: Annotated[
        str | None, typer.Option(metavar="FILE", help="A dark frame to subtract.", rich_help_panel=_CAPTURE)
    ] = None,
    flat: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="A flat field to divide by: dark-subtracted, and near 1.", rich_help_panel=_CAPTURE
        ),
    ] = None,
    white_level: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="DN", help="Raw values from here up are saturated, and left out.", rich_help_panel=_CAPTURE
        ),
    ] = None,
    align: Annotated[
        bool, typer.Option("--align", help="Find and correct a shift of the mask.", rich_help_panel=_CAPTURE)
    ] = False,
    peak: Annotated[
        float | None,
        typer.Option(
            metavar="V",
            help="The scene's white, which the shipped weights ignore. Default: estimated.",
            rich_help_panel=_CAPTURE,
        ),
    ] = None,
    noise: Annotated[
        float | None,
        typer.Option(
            metavar="V",
            help="The noise's standard deviation, in the measurement's units. Default: estimated.",
            rich_help_panel=_CAPTURE,
        ),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="M",
            help="auto, gap-tv, unrolled, stformer, or your own: FILE.py:FUNCTION or MODULE:FUNCTION.",
            rich_help_panel=_METHOD,
        ),
    ] = "auto",
    weights: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="From `scitool train`, or a published STFormer checkpoint.", rich_help_panel=_METHOD
        ),
    ] = None,
    iterations: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="GAP-TV's iterations. Default: 16, or 48 for a blurred mask.", rich_help_panel=_METHOD
        ),
    ] = None,
    tv_weight: Annotated[
        float | None, typer.Option(metavar="W", help="GAP-TV's smoothing. Default: 0.17.", rich_help_panel=_METHOD)
    ] = None,
    device: options.Device = "auto",
    snapshots: Annotated[
        str | None, typer.Option(metavar="A:B", help="Only snapshots A to B-1, counted from 0.", rich_help_panel=_LONG)
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue an unfinished run, also with --force.", rich_help_panel=_LONG)
    ] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, max=256, metavar="N", help="Start a local Dask cluster.", rich_help_panel=_LONG)
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Use this Dask cluster.", rich_help_panel=_LONG)
    ] = None,
) -> None:
    """Get the frames back from snapshots. Writes RAW.METHOD.tif and a preview movie."""
    from scitool.reconstruction.method import MethodOptions
    from scitool.reconstruction.preparation import CaptureOptions
    from scitool.workflows.reconstruct import Destination, Reconstruction

    rig = options.rig(
        profile,
        mask=mask,
        bayer=bayer,
        frames=frames,
        first_pattern=first_pattern,
        sequence_length=sequence_length,
        select=select,
    ).overridden(
        sensor={"roi": roi and options.numbers(roi, ",", 4, "--roi", "X,Y,W,H"), "white_level": white_level},
        calibration={"dark": dark, "flat": flat},
    )
    job = Reconstruction(
        invocation=invocation(context, force),
        profile=rig,
        method=method,
        method_options=MethodOptions(weights=weights, device=device, iterations=iterations, tv_weight=tv_weight),
        capture_options=CaptureOptions(peak=peak, noise=noise, align=align, check_fit=True),
        destination=Destination(output, preview),
        snapshots=_span(snapshots),
        resume=resume,
        workers=workers,
        scheduler=scheduler,
    )
    job.run(expanded(raw), _report)


def _span(text: str | None) -> slice:
    match = re.fullmatch(r"\s*(-?\d{1,9})?\s*:\s*(-?\d{1,9})?\s*", ":" if text is None else text)
    if not match:
        raise ScitoolError(f"--snapshots cannot be {text!r}. Give a range as in Python: 0:1 is the first snapshot.")
    return slice(*(int(end) if end else None for end in match.groups()))


def _report(outcome: "Outcome") -> None:
    from scitool.calibration.mask_fit import describe_shift
    from scitool.io.formats import images

    if not outcome.written:
        report(f"{outcome.spec} is already done")
        return
    record = outcome.record
    count, height, width, *colour = record.shape
    kind = f"RGB (from {record.bayer})" if colour else "gray"
    names = " and ".join(map(str, outcome.written))
    report(f"wrote {names}: {count} {kind} frames of {width}x{height} in {record.seconds:.1f} s")
    if colour and outcome.written[0].suffix.lower() in images.TIFF_ENDINGS and not images.is_ome(outcome.written[0]):
        report("  ImageJ cannot open float RGB: for Fiji, use -o NAME.ome.tif, or `scitool export` to a .tif")
    levels = f"peak {record.peak:.4g}, noise {record.noise:.3g}"
    report(f"  residual {record.relative_residual:.2%} of the measurement, {levels}")
    if moved := record.alignment:
        report(f"  mask moved {describe_shift(moved['rows'], moved['columns'])}")
    saturated, dead = record.saturated_pixels, record.dead_pixels
    if saturated or dead:
        report(f"  left out: {saturated} saturated pixels over all snapshots, and {dead} dead pixels")
    if outcome.may_be_oversmoothed:
        report("  that residual is large: if the capture is clean, texture was taken for noise, so give --noise 0")
