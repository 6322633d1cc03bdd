"""Scores, and their JSON and CSV forms."""

import csv
import io
import json
import math
from dataclasses import dataclass, field
from typing import Any

Metrics = dict[str, float]


@dataclass(frozen=True)
class Scores:
    name: str
    frames: list[Metrics]
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def mean(self) -> Metrics:
        return mean_of(self.frames)


def metric_names(rows: list[Metrics]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def mean_of(rows: list[Metrics]) -> Metrics:
    columns = {name: [row[name] for row in rows if name in row] for name in metric_names(rows)}
    return {name: math.fsum(values) / len(values) for name, values in columns.items()}


def _finite(metrics: Metrics) -> dict[str, float | None]:
    """JSON has no infinity, which is the PSNR of a perfect frame."""
    return {name: value if math.isfinite(value) else None for name, value in metrics.items()}


def as_json(results: list[Scores], per_frame: bool) -> str:
    entries = [
        {"name": each.name, **_finite(each.mean), **each.details}
        | ({"per_frame": [_finite(row) for row in each.frames]} if per_frame else {})
        for each in results
    ]
    return json.dumps({"results": entries, "mean": _finite(mean_of([each.mean for each in results]))}, indent=2)


def as_rows(results: list[Scores], per_frame: bool) -> tuple[list[str], list[tuple[list[str], Metrics]]]:
    """The names of the text columns, and each row's texts and metrics."""
    rows: list[tuple[list[str], Metrics]] = []
    for each in results:
        if per_frame:
            rows += [([each.name, str(number)], row) for number, row in enumerate(each.frames)]
        rows.append(([each.name, "mean"] if per_frame else [each.name], each.mean))
    if len(results) > 1:
        rows.append((["mean"] * (1 + per_frame), mean_of([each.mean for each in results])))
    return ["name", "frame"] if per_frame else ["name"], rows


def as_csv(results: list[Scores], per_frame: bool) -> str:
    header, rows = as_rows(results, per_frame)
    names = metric_names([metrics for _, metrics in rows])
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header + names)
    for texts, metrics in rows:
        # A spreadsheet would run a name such as =1+1 as a formula.
        safe = ["'" + each if each.lstrip()[:1] in tuple("=+-@") else each for each in texts]
        writer.writerow([*safe, *(metrics.get(name, "") for name in names)])
    return text.getvalue()
