"""Scoring result files against their truth."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from scitool.analysis.scores import Scores
from scitool.core.errors import ScitoolError, warn
from scitool.io.outputs import check_outputs, staged
from scitool.rendering.plots import PLOT_ENDINGS
from scitool.workflows.evaluate import report
from scitool.workflows.evaluate.depth import DepthScorer, NothingToScoreError
from scitool.workflows.evaluate.video import VideoScorer, results_named
from scitool.workflows.invocation import Invocation, raise_for


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """An evaluation scores results and shows the scores. With a `protocol`, the results are depth maps."""

    invocation: Invocation
    scorer: VideoScorer
    protocol: str | None
    plot: Path | None

    def run(self, results: list[str], show: Callable[[list[Scores]], None]) -> None:
        """Score each result, and give the scores to `show` before raising for any that failed."""
        truth = self.scorer.truth
        if self.plot:
            if self.plot.suffix.lower() not in PLOT_ENDINGS:
                raise ScitoolError(f"{self.plot} has no ending that a plot can have. Use {', '.join(PLOT_ENDINGS)}.")
            inputs = [Path(each) for each in (*results, truth) if each and each != "."]
            check_outputs([self.plot], inputs, self.invocation.force)
        if not self.protocol:
            specs, score = results_named(results), self.scorer.score
        elif results and truth:
            depth_scorer = DepthScorer(results, Path(truth), self.protocol)
            specs, score = depth_scorer.predictions, depth_scorer.score
        else:
            raise ScitoolError("Scoring depth needs both sides. Use: scitool eval DEPTH --truth T --protocol nyu")
        scored: list[Scores] = []

        def add(spec: str) -> None:
            try:
                scored.append(score(spec))
            except NothingToScoreError as error:
                warn(str(error))

        failed = self.invocation.for_each(specs, add, show_progress=True)
        if scored:
            show(scored)
        if scored and self.plot:
            with staged(self.plot, force=self.invocation.force) as (scratch,):
                report.plot(scored, scratch)
            self.invocation.say(f"wrote {self.plot}")
        raise_for(failed, len(specs), "results")
        if not scored:
            raise ScitoolError("Nothing could be scored. Check --truth and --protocol.")
