"""The `scitool plan` command."""

import json
import math
from pathlib import Path
from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.console import invocation, print_table, report_lines, say
from scitool.cli.flag_groups import MethodFlags
from scitool.core.errors import ScitoolError
from scitool.rendering import tables


def plan(
    context: typer.Context,
    flags: MethodFlags,
    source: options.Source = None,
    scene: options.SceneName = None,
    frames: Annotated[str, typer.Option(metavar="B,...", help="Frames per snapshot.")] = "8,16,32",
    photons: Annotated[
        str, typer.Option(metavar="N,...", help="The photons that white gives an open pixel in one frame.")
    ] = "100,1000",
    density: Annotated[
        str | None, typer.Option(metavar="D,...", help="The share of the mask that is open. Default: 0.25,0.5.")
    ] = None,
    feature: Annotated[str, typer.Option(metavar="PX,...", help="The side of the mask's features.")] = "1,2",
    mask_kind: options.MaskFamily = None,
    profile: options.ProfileName = None,
    bayer: options.Bayer = None,
    select: options.Select = None,
    seed: options.Seed = 0,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="A plot of the table, as PNG, PDF or SVG.")] = None,
    force: options.Force = False,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    markdown: options.Markdown = False,
    latex: options.Latex = False,
) -> None:
    """Compare rigs on your footage, before you build one.

    Simulates and solves each combination on the busiest part of the footage, and scores it beside an ordinary camera.
    """
    from scitool.core import limits
    from scitool.workflows.plan import Planning, Sweep, table

    if sum([as_json, as_csv, markdown, latex]) > 1:
        raise ScitoolError("--json, --csv, --markdown and --latex all print to standard output. Give one of them.")
    rig = options.rig(profile, bayer=bayer, select=select).overridden(
        coding={"mask_kind": mask_kind and mask_kind.value}
    )
    if density is None:
        density = "0.5" if rig.coding.mask_kind == "hadamard" else "0.25,0.5"
    sweep = Sweep(
        frames=_whole_numbers(frames, "--frames", limits.MAX_FRAMES_PER_SNAPSHOT),
        photons=_numbers(photons, "--photons", 1e9),
        densities=_numbers(density, "--density", 1),
        features=_whole_numbers(feature, "--feature", 1024),
    )
    planning = Planning(
        invocation=invocation(context, force), profile=rig, settings=flags.settings(), seed=seed, plot=plot
    )
    result = planning.run(source, scene, sweep)
    if as_json:
        report_lines(json.dumps(table.as_fields(result), indent=2))
    elif as_csv:
        report_lines(table.as_csv(result))
    elif markdown or latex:
        report_lines((tables.as_markdown if markdown else tables.as_latex)(table.as_text(result)))
    else:
        header, *rows = table.as_text(result)
        print_table(header, rows, text_columns=0)
    if plot:
        say(f"wrote {plot}")


def _numbers(text: str, flag: str, limit: float) -> list[float]:
    try:
        values = [float(each) for each in text.split(",")]
    except ValueError:
        values = [math.nan]
    if not all(0 < each < limit for each in values):
        raise ScitoolError(
            f"{flag} cannot be {text!r}. Give numbers above 0 and below {limit:,.0f}, with commas between."
        )
    return sorted(set(values))


def _whole_numbers(text: str, flag: str, most: int) -> list[int]:
    values = options.numbers(text, ",", text.count(",") + 1, flag, "in 4,8")
    if not 1 <= min(values) <= max(values) <= most:
        raise ScitoolError(f"{flag} cannot be {text!r}. Give numbers from 1 to {most:,}.")
    return sorted(set(values))
