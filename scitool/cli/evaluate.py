"""The `scitool eval` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scitool.cli import options
from scitool.cli.console import invocation, print_table, report_lines
from scitool.cli.flag_groups import MethodFlags, RigFlags
from scitool.cli.wildcards import expanded
from scitool.core.errors import ScitoolError

if TYPE_CHECKING:
    from scitool.analysis.scores import Scores


def evaluate(
    context: typer.Context,
    rig: RigFlags,
    flags: MethodFlags,
    results: Annotated[
        list[str] | None,
        typer.Argument(metavar="RESULT", help="Files or folders. Default: the reconstructions in this folder."),
    ] = None,
    truth: Annotated[
        str | None, typer.Option(metavar="T", help="Default: the truth in a result's input, or else truth.mat.")
    ] = None,
    protocol: Annotated[
        options.DepthProtocol | None,
        typer.Option(case_sensitive=False, help="Score depth maps, paired with --truth by name."),
    ] = None,
    peak: Annotated[
        float | None,
        typer.Option(
            callback=options.positive,
            metavar="V",
            help="White. Default: a simulation's own, or the first of 1, 255, 1023, 4095 and 65535 over the truth.",
        ),
    ] = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    per_frame: Annotated[bool, typer.Option("--per-frame", help="Give each frame's scores too.")] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Plot each frame's scores, as PNG, PDF or SVG.")
    ] = None,
    scale: Annotated[
        float, typer.Option(callback=options.positive, metavar="K", help="Multiply the results by this first.")
    ] = 1.0,
    bgr: Annotated[bool, typer.Option("--bgr", help="The truth's channels are blue, green, red.")] = False,
    force: options.Force = False,
) -> None:
    """Score results against the truth. Video gets PSNR and SSIM, and depth its usual metrics.

    A capture with no truth, or a result of one, is solved again with 3% of its pixels left out, and scored on those.
    """
    from scitool.camera.bayer import parse_order
    from scitool.workflows.evaluate import Evaluation, report
    from scitool.workflows.evaluate.video import VideoScorer
    from scitool.workflows.evaluate.without_truth import LeftOutScorer

    if as_json and as_csv:
        raise ScitoolError("--json and --csv both print to standard output. Give one of them.")

    def show(scored: list["Scores"]) -> None:
        if as_json:
            report_lines(report.as_json(scored, per_frame or not protocol))
        elif as_csv:
            report_lines(report.as_csv(scored, per_frame))
        else:
            header, *rows = report.as_table(scored, per_frame)
            print_table(header, rows)

    without_truth = LeftOutScorer(profile=rig.load_profile(), settings=flags.settings())
    evaluation = Evaluation(
        invocation=invocation(context, force),
        scorer=VideoScorer(
            truth=truth,
            peak=peak,
            bayer=rig.bayer and parse_order(rig.bayer),
            scale=scale,
            bgr=bgr,
            without_truth=without_truth,
        ),
        protocol=protocol.value if protocol else None,
        plot=plot,
    )
    evaluation.run(expanded(results or []), show)
