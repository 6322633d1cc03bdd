"""`eval`'s scores as JSON, as CSV, as a table and as a plot."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from scitool.analysis.scores import Metrics, Scores, mean_of, metric_names
from scitool.rendering import tables
from scitool.rendering.plots import plot_curves

_MAX_CURVES = 12


@dataclass(frozen=True)
class _Row:
    """A line of a table. The frame is a number, or "mean"."""

    name: str
    frame: str
    metrics: Metrics


def as_json(results: list[Scores], per_frame: bool) -> str:
    """Return each result's scores and their mean as JSON."""
    entries = []
    for each in results:
        entries.append({"name": each.name, **each.mean, **each.details})
        if per_frame:
            entries[-1]["per_frame"] = each.frames
    return json.dumps({"results": entries, "mean": _mean(results)}, indent=2)


def as_csv(results: list[Scores], per_frame: bool) -> str:
    """Return CSV with a row for each result, or for each of its frames too."""
    rows = _rows(results, per_frame)
    if len(results) > 1:
        rows.append(_Row("mean", "mean", _mean(results)))
    names = _columns(rows)
    body = [[*_texts(row.name, row.frame, per_frame), *(row.metrics.get(name, "") for name in names)] for row in rows]
    return tables.as_csv([_texts("name", "frame", per_frame) + names, *body])  # type: ignore[list-item]


def as_table(results: list[Scores], per_frame: bool) -> list[list[str]]:
    """Return a header and rows of rounded scores. A mean is taken only over results of one method."""
    by_method = defaultdict(list)
    for each in results:
        by_method[each.details.get("method")].append(each)
    rows = _rows(results, per_frame)
    for method, group in by_method.items():
        if len(group) > 1:
            rows.append(
                _Row("mean" if len(by_method) == 1 else f"mean of {method or 'the others'}", "mean", _mean(group))
            )
    names = _columns(rows)
    body = [_texts(row.name, row.frame, per_frame) + [_rounded(row.metrics, name) for name in names] for row in rows]
    labels = [f"method's {name}" if name == "left_out_error" else name for name in names]
    return [_texts("name", "frame", per_frame) + labels, *body]


def plot(results: list[Scores], path: Path) -> None:
    """Plot the first two metrics against the frame number, with a curve for each result."""
    panels = {
        {"psnr": "PSNR (dB)", "ssim": "SSIM"}.get(metric, metric): {
            tables.printable(each.name): [
                (number, row[metric]) for number, row in enumerate(each.frames) if metric in row
            ]
            for each in results[:_MAX_CURVES]
        }
        for metric in list(results[0].mean)[:2]
    }
    plot_curves(path, panels, "frame")


def _mean(results: list[Scores]) -> Metrics:
    return mean_of([each.mean for each in results])


def _rows(results: list[Scores], per_frame: bool) -> list[_Row]:
    rows = []
    for each in results:
        peak = {"peak": each.details["peak"]} if "peak" in each.details else {}
        if per_frame:
            rows += [_Row(each.name, str(number), metrics | peak) for number, metrics in enumerate(each.frames)]
        rows.append(_Row(each.name, "mean", each.mean | peak))
    return rows


def _columns(rows: list[_Row]) -> list[str]:
    return sorted(metric_names([row.metrics for row in rows]), key=lambda name: name == "peak")


def _texts(name: str, frame: str, per_frame: bool) -> list[str]:
    return [name, frame] if per_frame else [name]


def _rounded(metrics: Metrics, name: str) -> str:
    if name == "peak" and name in metrics:
        return f"{metrics[name]:g}"
    digits = 2 if name.startswith(("psnr", "silog")) else 4
    return f"{metrics[name]:.{digits}f}" if name in metrics else ""
