"""A comparison, and its forms: the papers' table, rows for a spreadsheet, and JSON."""

import json
from dataclasses import asdict, dataclass, field

from scitool.analysis.scores import Metrics, mean_of, metric_names
from scitool.rendering import tables


@dataclass(frozen=True, kw_only=True)
class Cell:
    """A cell holds one method's scores on one scene. `seconds`, among the metrics, is for one snapshot."""

    scene: str
    method: str
    peak: float | None  # None for a scene with no truth.
    metrics: Metrics


@dataclass(frozen=True)
class Failure:
    """A failure names a method that failed on a scene or, with no method, a scene that could not be opened."""

    scene: str
    method: str | None
    error: str

    def __str__(self) -> str:
        return f"{self.method} on {self.scene}" if self.method else self.scene


@dataclass
class Comparison:
    """A comparison holds the scores of several methods on several scenes, and what failed."""

    methods: list[str]
    scenes: list[str] = field(default_factory=list)  # Those that opened.
    cells: list[Cell] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)

    def means(self) -> dict[str, Metrics]:
        """Return the mean scores of each method that solved every scene. Other means could not be compared."""
        rows = {method: [cell.metrics for cell in self.cells if cell.method == method] for method in self.methods}
        return {method: mean_of(row) for method, row in rows.items() if row and len(row) == len(self.scenes)}

    def peaks(self) -> str:
        """Return the white values at which PSNR and SSIM were taken, in words."""
        peaks = {cell.scene: cell.peak for cell in self.cells if cell.peak}
        if len(set(peaks.values())) == 1:
            return f"{max(peaks.values()):g}"
        return ", ".join(f"{peak:g} for {scene}" for scene, peak in peaks.items())

    def as_json(self) -> str:
        """Return the cells, the means and the failures as JSON."""
        results = [
            {"scene": cell.scene, "method": cell.method, **cell.metrics, "peak": cell.peak} for cell in self.cells
        ]
        means = self.means()
        return json.dumps({"results": results, "mean": means, "failures": list(map(asdict, self.failures))}, indent=2)

    def as_csv(self) -> str:
        """Return CSV with a row for each cell and for each method's mean."""
        rows = [
            (cell.scene, cell.method, cell.metrics | ({"peak": cell.peak} if cell.peak else {})) for cell in self.cells
        ]
        rows += [("mean", method, mean) for method, mean in self.means().items()]
        names = metric_names([metrics for *_, metrics in rows])
        body = [[scene, method, *(metrics.get(name, "") for name in names)] for scene, method, metrics in rows]
        return tables.as_csv([["scene", "method", *names], *body])  # type: ignore[list-item]

    def as_table(self) -> list[list[str]]:
        """Return a header and a row for each method. Each cell is PSNR / SSIM, or the error on left-out pixels."""
        found, means = {(cell.method, cell.scene): cell.metrics for cell in self.cells}, self.means()
        rows = [["PSNR / SSIM" if self.peaks() else "error", *self.scenes, "mean", "seconds per snapshot"]]
        for method in self.methods:
            scores = [_scores(found[method, scene]) if (method, scene) in found else "failed" for scene in self.scenes]
            mean = means.get(method)
            rows.append([method, *scores, *((_scores(mean), f"{mean['seconds']:.4f}") if mean else ("-", "-"))])
        return rows


def _scores(metrics: Metrics) -> str:
    parts = [f"{metrics['psnr']:.2f} / {metrics['ssim']:.3f}"] if "psnr" in metrics else []
    if "left_out_error" in metrics:
        parts.append(f"left out {metrics['left_out_error']:.4f}")
    return ", ".join(parts)
