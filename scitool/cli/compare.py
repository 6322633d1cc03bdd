"""The `scitool compare` command."""

from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.console import invocation, print_table, report_lines, say
from scitool.cli.flag_groups import RigFlags, SolverFlags
from scitool.cli.wildcards import expanded
from scitool.core.errors import ScitoolError
from scitool.rendering import tables


def compare(
    context: typer.Context,
    scenes: Annotated[
        list[str],
        typer.Argument(
            metavar="SCENE", help="Captures, with or without truth, folders of them, or truth alone with --mask."
        ),
    ],
    method: Annotated[
        list[str],
        typer.Option(
            metavar="M",
            help="Once each: any that `reconstruct` takes, or a file of weights.",
        ),
    ],
    rig: RigFlags,
    flags: SolverFlags,
    peak: Annotated[
        float | None,
        typer.Option(
            callback=options.positive,
            metavar="V",
            help="White, for the methods and for the scores. Default: as in reconstruct and in eval.",
        ),
    ] = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    markdown: options.Markdown = False,
    latex: options.Latex = False,
) -> None:
    """Score several methods on several scenes, in one table.

    Prints PSNR, SSIM and the time for one snapshot once the method is loaded. Writes no file.
    """
    from scitool.workflows.compare import ComparisonJob

    if sum([as_json, as_csv, markdown, latex]) > 1:
        raise ScitoolError("--json, --csv, --markdown and --latex all print to standard output. Give one of them.")
    job = ComparisonJob(
        invocation=invocation(context), profile=rig.load_profile(), methods=method, settings=flags.settings(peak=peak)
    )
    comparison = job.run(expanded(scenes))
    if not comparison.cells:
        raise typer.Exit(1)  # Each cause has been named.
    if peaks := comparison.peaks():
        say(f"Scored at a peak of {peaks}.")
    if not all(cell.peak for cell in comparison.cells):
        say("A scene with no truth has the relative error on 3% of its pixels, left out. Lower is better.")
    if any("psnr_bayer" in cell.metrics for cell in comparison.cells):
        say("Colour is scored in RGB. --json and --csv also give the scores on the mosaic, which papers use.")
    table = comparison.as_table()
    if as_json:
        report_lines(comparison.as_json())
    elif as_csv:
        report_lines(comparison.as_csv())
    elif markdown:
        report_lines(tables.as_markdown(table))
    elif latex:
        report_lines(tables.as_latex(table))
    else:
        print_table(table[0], table[1:])
    if comparison.failures:
        raise ScitoolError(f"The table lacks what failed: {', '.join(map(str, comparison.failures))}")
