"""The sparse method on one snapshot. All is estimated from that snapshot, so its frames depend on no other."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from scitool.camera import bayer
from scitool.camera.forward import expose
from scitool.core.arrays import Floats, as_floats
from scitool.core.wording import option
from scitool.methods.method import MethodWarning, Snapshot, Solution, UsualSettings
from scitool.methods.sparse.estimates import background_under, first_background, spot_width, spread_of
from scitool.methods.sparse.sources import Problem

_MARGIN = 2  # Pixels around the frame, for sources whose light reaches into it.
_FIRST_STEPS, _LATER_STEPS, _LATER_ROUNDS = 200, 100, 2
_PENALTY = 0.7  # In standard deviations of the gradient that noise gives.
_GHOST_PENALTY = 6  # Times that, in later rounds, where there is no spot yet.
_LEAST_NOISE = 0.004  # Of the brightest spot, for what the model misses.
_ROUNDING = 1e-5
_ROUGHEST = 0.08  # The background's own spread, over a typical spot.
_FIRM = 0.1  # A source whose light is this share of a typical spot's pays half of that.
_MOST_COVER, _MOST_MERGED, _MOST_UNEXPLAINED = 0.18, 0.25, 0.2


def _explain_not_sparse(method: str, snapshots: str) -> str:
    return (
        f"the scene is not sparse in {snapshots}: small spots over a still background do not explain it, so those "
        f"frames are poor. Leave out {option('method')}."
    )


_NOT_SPARSE = MethodWarning("not_sparse_snapshots", _explain_not_sparse)


@dataclass(frozen=True)
class Sparse(UsualSettings):
    """The sparse method has nothing to load, so this class is both its settings and the method."""

    name = "sparse"
    device = "cpu"
    warnings = (_NOT_SPARSE,)

    @property
    def files(self) -> list[Path]:
        """Return no files, since the method has no weights."""
        return []

    def describe(self) -> dict[str, Any]:
        """Return no settings, since all is estimated from each snapshot."""
        return {}

    def build(self) -> "Sparse":
        """Return the method, which is ready as it is."""
        return self

    def solve_all(self, snapshots: Iterable[Snapshot]) -> Iterator[Solution]:
        """Yield each snapshot's spots over its background, with a warning if the scene is not sparse."""
        for snapshot in snapshots:
            if order := snapshot.bayer:
                planes = list(map(_solve, snapshot.colour_planes()))
                frames = bayer.demosaic(bayer.merge([each.frames for each in planes], order), order)
                yield Solution(frames, planes[1].warning)
            else:
                yield _solve(snapshot)


def _solve(snapshot: Snapshot) -> Solution:
    padded = snapshot.with_images(lambda each: np.pad(each, [(0, 0)] * (each.ndim - 2) + [(_MARGIN, _MARGIN)] * 2))
    meas, mask, light = padded.meas, padded.mask, padded.mask.sum(0)
    lit, inside = light > 0, np.s_[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    background, sign = first_background(meas, light)
    excess = as_floats(sign * (meas - light * background))
    noise = max(spread_of(excess[lit]), _LEAST_NOISE * float(excess.max()), _ROUNDING * float(np.abs(meas).max()))
    problem = Problem(excess, mask, spot_width(excess, mask, noise, padded.variance_map()))
    penalty = _PENALTY * problem.penalty_for(noise)
    sources = problem.solve(np.zeros_like(mask), 2 * penalty, _FIRST_STEPS)
    for _ in range(_LATER_ROUNDS):  # Reweighting (Candes, Wakin and Boyd, 2008): ghosts pay more, and firm spots less.
        spots = problem.spots(sources)
        background = background_under(meas, light, expose(spots, mask) < noise)
        problem = Problem(as_floats(sign * (meas - light * background)), mask, problem.sigma)
        firm = _FIRM * _typical_height(spots)
        sources = problem.solve(sources, as_floats(_GHOST_PENALTY * penalty * firm / (firm + spots)), _LATER_STEPS)
    spots = problem.spots(sources)
    is_sparse = _is_sparse(problem, spots, max(snapshot.noise, _ROUNDING * np.abs(meas).max()))
    return Solution(as_floats((background + sign * spots)[inside]), None if is_sparse else _NOT_SPARSE)


def _typical_height(spots: Floats) -> float:
    """Return the brightness that most of the spots' light is near."""
    return float(np.square(spots).sum() / (spots.sum() + 1e-12)) * 2 + 1e-9


def _is_sparse(problem: Problem, spots: Floats, noise: float) -> bool:
    """Tell whether the spots cover little of a smooth ground, seldom merge, and explain what noise does not."""
    whole, height = float(np.square(problem.excess).mean()), _typical_height(spots)
    if whole <= 2 * noise**2:
        return True
    lasting = cv2.blur(spots.mean(0), (3, 3))
    bright = (np.maximum(spots, lasting) > 0.3 * height).astype(np.uint8)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * math.ceil(2.3 * problem.sigma) + 1,) * 2)
    merged = sum(int(cv2.morphologyEx(frame, cv2.MORPH_OPEN, disc).sum()) for frame in bright)
    unexplained = cv2.norm(problem.excess, expose(spots, problem.mask)) ** 2 / problem.excess.size
    return bool(
        np.mean(spots > 0.15 * height) < _MOST_COVER
        and spread_of(problem.excess[problem.mask.any(0)]) < max(2.5 * noise, _ROUGHEST * height)
        and merged <= _MOST_MERGED * bright.sum()
        and unexplained < _MOST_UNEXPLAINED * whole + noise**2
    )
