"""The `scitool patterns` and `scitool calibrate` commands."""

from pathlib import Path
from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.console import invocation, report
from scitool.cli.wildcards import expanded
from scitool.core.errors import ScitoolError


def patterns(
    size: Annotated[str, typer.Option(metavar="WxH", help="The modulator's size in mirrors.")],
    count: Annotated[int, typer.Option("--frames", min=1, max=10_000, metavar="B", help="How many patterns.")] = 8,
    feature: Annotated[int, typer.Option(min=1, max=1024, metavar="N", help="The side of a feature, in mirrors.")] = 1,
    density: options.Density = None,
    mask_kind: options.MaskFamily = None,
    png: Annotated[bool, typer.Option("--png", help="Write PNG files, not BMP.")] = False,
    output: options.OutputFolder = Path("modulator"),
    seed: options.Seed = 0,
    force: options.Force = False,
) -> None:
    """Write 1-bit patterns for a modulator.

    The patterns are random, from --seed, and come with an all-on and an all-off image.
    """
    from scitool.workflows.patterns import write_patterns

    shape = options.size(size)
    assert shape
    written = write_patterns(
        output,
        (count, *shape),
        kind=mask_kind or "binary",
        density=density or 0.5,
        feature=feature,
        seed=seed,
        ending=".png" if png else ".bmp",
        force=force,
    )
    report(f"wrote {count} patterns in {written[0]}, {written[1]} and {written[2]}")


def calibrate(
    context: typer.Context,
    captures: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PATTERNS", help="Captures of the patterns in order: one stack, or a file or folder for each."
        ),
    ] = None,
    dark: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Captures with no light at all: cap the lens. Mirrors that are off still leak light."
        ),
    ] = None,
    all_on: Annotated[str | None, typer.Option(metavar="FILE", help="Captures with every mirror on.")] = None,
    refine: Annotated[
        str | None, typer.Option(metavar="RAW", help="Correct an earlier calibration from this ordinary capture.")
    ] = None,
    mask: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The mask to --refine. Default: the profile's, or the one in RAW."),
    ] = None,
    deflicker: Annotated[
        bool, typer.Option("--deflicker", help="With --refine, store the gains that every snapshot's frames have.")
    ] = False,
    repeats: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Captures of each pattern, if all are in one stack.")
    ] = None,
    profile: options.ProfileName = None,
    select: options.Select = None,
    frames: options.FrameCount = None,
    bayer: options.Bayer = None,
    output: options.OutputFolder = Path("calibration"),
    force: options.Force = False,
) -> None:
    """Measure a rig's mask, dark frame and flat field.

    Give captures of each pattern under uniform light, or --refine an earlier calibration from an ordinary capture.
    Writes the three images, and a profile that names them.
    """
    from scitool.workflows.calibrate import open_shots, with_shots_sensor, write_calibration

    rig = options.rig(profile, bayer=bayer, frames=frames, select=select)
    if refine and not (captures or all_on or repeats):
        from scitool.workflows import refine as refining

        rig = rig.overridden(calibration={"mask": mask, "dark": dark})
        refined = refining.refine(refine, rig, profile, output, invocation(context, force), deflicker)
        report(f"rig corrected: {', '.join(refined.corrections) or 'nothing was found'}")
        report(f"wrote {', '.join(map(str, refined.written))}")
        return
    if refine or mask or deflicker or not (captures and dark and all_on):
        raise ScitoolError("Give either PATTERNS with --dark and --all-on, or --refine RAW with its --mask.")
    rig = with_shots_sensor(rig, all_on)
    shots = open_shots(expanded(captures), dark, all_on, repeats, rig.sensor)
    outcome = write_calibration(shots, rig, profile, output, invocation(context, force))
    result = outcome.calibrated
    report(f"{len(result.mask)} patterns, {min(map(len, shots.patterns))} captures of each")
    report(
        f"contrast {result.contrast:.2f}, dead area {result.dead.mean():.2%}, saturated {result.saturated.mean():.2%}"
    )
    report(f"wrote {', '.join(map(str, outcome.written))}")
