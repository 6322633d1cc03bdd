"""A plan, and its forms: a table, rows for a spreadsheet, JSON and a plot."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from scitool.rendering import tables
from scitool.rendering.plots import plot_plan
from scitool.workflows.plan.footage import Excerpt


@dataclass(frozen=True, kw_only=True)
class Row:
    """A row holds one rig's scores, and those of an ordinary camera with the same exposure and light."""

    frames: int
    photons: float
    density: float
    feature: int
    psnr: float
    ssim: float
    ordinary_psnr: float
    ordinary_ssim: float
    time_average_psnr: float  # The ordinary camera with no noise, which no denoising of its pictures could pass.
    gain_db: float  # What coding gains over the ordinary camera.
    saturated: float  # The share of the coded camera's pixels.


@dataclass(frozen=True)
class Plan:
    """A plan holds a row for each rig, all scored on one excerpt."""

    rows: list[Row]
    excerpt: Excerpt
    method: str


def as_fields(plan: Plan) -> dict[str, Any]:
    """Return the plan as `--json` prints it."""
    excerpt = plan.excerpt
    return {
        "results": list(map(asdict, plan.rows)),
        "method": plan.method,
        "peak": excerpt.white,
        "scored_frames": [excerpt.start, excerpt.start + excerpt.scored],
        "roi": excerpt.box,
    }


def as_csv(plan: Plan) -> str:
    """Return CSV with a row for each rig."""
    return tables.as_csv([list(asdict(plan.rows[0])), *(list(asdict(each).values()) for each in plan.rows)])


def as_text(plan: Plan) -> list[list[str]]:
    """Return a header, and the cells of each rig's row."""
    header = ["frames", "photons", "density", "feature", "PSNR", "SSIM", "ordinary PSNR", "ordinary SSIM", "gain in dB"]
    header += ["time average PSNR"]
    body = [
        [
            *(f"{each:g}" for each in (row.frames, row.photons, row.density, row.feature)),
            *(f"{row.psnr:.2f}", f"{row.ssim:.3f}", f"{row.ordinary_psnr:.2f}", f"{row.ordinary_ssim:.3f}"),
            f"{row.gain_db:+.2f}",
            f"{row.time_average_psnr:.2f}",
            f"{row.saturated:.1%}",
        ]
        for row in plan.rows
    ]
    if any(row.saturated for row in plan.rows):
        return [[*header, "saturated"], *body]
    return [header, *(cells[:-1] for cells in body)]


def plot(plan: Plan, path: Path) -> None:
    """Plot a panel for each light level, with a curve for each mask."""
    panels: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    ordinary: dict[str, dict[float, float]] = defaultdict(dict)
    for row in plan.rows:
        title = f"{row.photons:g} photons"
        panels[title][f"density {row.density:g}, feature {row.feature}"].append((row.frames, row.psnr))
        ordinary[title][row.frames] = row.ordinary_psnr
    plot_plan(path, panels, {title: list(scores.items()) for title, scores in ordinary.items()})
