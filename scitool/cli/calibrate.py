"""`scitool patterns` and `scitool calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.console import command_line, report
from scitool.errors import ScitoolError, warn


def patterns(
    size: Annotated[str, typer.Option(metavar="WxH", help="The modulator's size in mirrors.")],
    count: Annotated[int, typer.Option("--frames", min=1, max=10_000, metavar="B", help="How many patterns.")] = 8,
    feature: Annotated[int, typer.Option(min=1, max=1024, metavar="N", help="The side of a feature, in mirrors.")] = 1,
    png: Annotated[bool, typer.Option("--png", help="Write PNG files, not BMP.")] = False,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The folder to write in.")] = Path(
        "modulator"
    ),
    seed: options.Seed = 0,
    force: options.Force = False,
) -> None:
    """Write seeded 1-bit patterns for a modulator, with all-on and all-off."""
    from scitool.simulation.modulator import write_patterns

    shape = options.size(size)
    assert shape
    written = write_patterns(output, (count, *shape), feature, seed, ".png" if png else ".bmp", force)
    report(f"wrote {count} patterns in {written[0]}, {written[1]} and {written[2]}")


def calibrate(
    context: typer.Context,
    captures: Annotated[
        list[str],
        typer.Argument(
            metavar="PATTERNS...", help="Captures of the patterns in order: one stack, or a file or folder for each."
        ),
    ],
    dark: Annotated[str, typer.Option(metavar="FILE", help="Captures with no light, or with every mirror off.")],
    all_on: Annotated[str, typer.Option(metavar="FILE", help="Captures with every mirror on.")],
    repeats: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Captures of each pattern, if all are in one stack.")
    ] = None,
    profile: options.ProfileName = None,
    frames: options.FrameCount = None,
    bayer: options.Bayer = None,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The folder to write in.")] = Path(
        "calibration"
    ),
    force: options.Force = False,
) -> None:
    """Turn captures of each pattern under uniform light into a mask and a ready profile."""
    from scitool.io.calibrations import OUTPUT_NAMES, open_calibration_set, write_calibration
    from scitool.io.outputs import check_outputs, staged
    from scitool.io.profiles import locate
    from scitool.rendering.plots import plot_calibration

    rig = options.rig(profile, None, bayer, frames, None, None)
    taken = open_calibration_set(captures, dark, all_on, repeats, rig.sensor)
    if (needed := rig.coding.sequence_length or rig.coding.first_pattern + (rig.coding.frames or 1)) > len(
        taken.patterns
    ):
        raise ScitoolError(
            f"{len(taken.patterns)} patterns were captured, and the rig uses {needed}. Check --repeats and --frames."
        )
    outputs = [output / name for name in (*OUTPUT_NAMES, "report.png")]
    check_outputs(outputs, taken.paths + ([locate(profile)] if profile else []), force)
    result = taken.calibrate()
    with staged(*outputs) as scratches:
        write_calibration(scratches[:-1], result, rig, taken, command_line(context))
        plot_calibration(scratches[-1], result)
    report(f"{len(result.mask)} patterns, {min(map(len, taken.patterns))} captures of each")
    report(
        f"contrast {result.contrast:.2f}, dead area {result.dead.mean():.2%}, saturated {result.saturated.mean():.2%}"
    )
    report(f"wrote {', '.join(map(str, outputs))}")
    if result.saturated.mean() > 0.01:
        warn("Saturated pixels cannot be calibrated and will be left out. Lower the light and capture again.")
    if result.contrast < 0.5:
        warn("The contrast is low. Check the focus on the modulator, or use a larger --feature.")
