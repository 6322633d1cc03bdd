"""Scores, and their means."""

import math
from dataclasses import dataclass, field
from typing import Any

Metrics = dict[str, float]


@dataclass(frozen=True)
class Scores:
    """These are one result's metrics, frame by frame."""

    name: str
    frames: list[Metrics]
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def mean(self) -> Metrics:
        """Return each metric's mean over the frames."""
        return mean_of(self.frames)


def metric_names(rows: list[Metrics]) -> list[str]:
    """List the metrics that any row has, in the order in which they first appear."""
    return list(dict.fromkeys(name for row in rows for name in row))


def mean_of(rows: list[Metrics]) -> Metrics:
    """Return each metric's mean over the rows that have it."""
    columns = {name: [row[name] for row in rows if name in row] for name in metric_names(rows)}
    return {name: math.fsum(values) / len(values) for name, values in columns.items()}
