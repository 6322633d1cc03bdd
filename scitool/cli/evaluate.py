"""`scitool eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scitool.cli import options
from scitool.cli.console import for_each, plain, print_table, say
from scitool.errors import ScitoolError, warn

if TYPE_CHECKING:
    from scitool.evaluation.scores import Scores


def evaluate(
    results: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RESULT]...", help="Files or folders. Default: the reconstructions in this folder."),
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
            help="White. Default: the first of 1, 255, 1023, 4095 and 65535 that holds the truth.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    per_frame: Annotated[bool, typer.Option("--per-frame", help="Give each frame's scores too.")] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Plot each frame's scores, as PNG, PDF or SVG.")
    ] = None,
    bayer: options.Bayer = None,
    scale: Annotated[
        float, typer.Option(callback=options.positive, metavar="K", help="Multiply the results by this first.")
    ] = 1.0,
    bgr: Annotated[bool, typer.Option("--bgr", help="The truth's channels are blue, green, red.")] = False,
    force: options.Force = False,
) -> None:
    """Score results against the truth: PSNR and SSIM for video, or the usual metrics for depth."""
    from scitool.camera.bayer import parse_order
    from scitool.evaluation import video_files
    from scitool.evaluation.depth_files import DepthScorer, NothingToScoreError
    from scitool.io.outputs import check_outputs
    from scitool.rendering.plots import PLOT_ENDINGS

    if as_json and as_csv:
        raise ScitoolError("--json and --csv both print to standard output. Give one of them.")
    if plot and plot.suffix.lower() not in PLOT_ENDINGS:
        raise ScitoolError(f"{plot} has no ending that a plot can have. Use {', '.join(PLOT_ENDINGS)}.")
    check_outputs(
        [plot] if plot else [], [Path(each) for each in (*(results or []), truth) if each and each != "."], force
    )
    if protocol:
        if not (results and truth):
            raise ScitoolError("Scoring depth needs both sides. Use: scitool eval DEPTH --truth T --protocol nyu")
        depth_scorer = DepthScorer(results, Path(truth), protocol.value)
        specs, score = depth_scorer.predictions, depth_scorer.score
    else:
        specs = video_files.results_named(results or [])
        score = video_files.Scorer(truth, peak, bayer and parse_order(bayer), scale, bgr).score
    scored: list[Scores] = []

    def finish() -> None:
        if scored:
            _print(scored, "json" if as_json else "csv" if as_csv else "table", per_frame, is_video=not protocol)
        if scored and plot:
            _plot(scored, plot)

    def add(spec: str) -> None:
        try:
            scored.append(score(spec))
        except NothingToScoreError as error:
            warn(str(error))

    for_each(specs, add, "results", finish, progress=True)
    if not scored:
        raise ScitoolError("Nothing could be scored. Check --truth and --protocol.")


def _print(scored: list["Scores"], form: str, per_frame: bool, is_video: bool) -> None:
    from scitool.evaluation import scores

    if form == "json":
        print(scores.as_json(scored, per_frame or is_video))
    elif form == "csv":
        print("\n".join(map(plain, scores.as_csv(scored, per_frame).split("\n"))), end="")
    else:
        header, rows = scores.as_rows(scored, per_frame)
        names = scores.metric_names([metrics for _, metrics in rows])
        digits = {name: 2 if name.startswith(("psnr", "silog")) else 4 for name in names}
        lines = [
            [*texts, *(f"{row[name]:.{digits[name]}f}" if name in row else "" for name in names)] for texts, row in rows
        ]
        print_table(header + names, lines)


def _plot(scored: list["Scores"], path: Path) -> None:
    from scitool.io.outputs import staged
    from scitool.rendering.plots import plot_curves

    panels = {
        {"psnr": "PSNR (dB)", "ssim": "SSIM"}.get(metric, metric): {
            plain(each.name): [(number, row[metric]) for number, row in enumerate(each.frames)] for each in scored[:12]
        }
        for metric in list(scored[0].mean)[:2]
    }
    with staged(path) as (scratch,):
        plot_curves(scratch, panels, "frame")
    say(f"wrote {path}")
