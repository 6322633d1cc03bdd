"""Judging a correction with no truth: leave some pixels out, solve, and predict them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from scitool.calibration.sample import View
from scitool.camera.forward import expose, left_out_pixels
from scitool.core.arrays import Array, Floats

# (meas, mask) -> frames as the sensor sees them. It must treat all orders of the frames alike.
Solver = Callable[[Floats, Floats], Floats]

_SHARE = 0.1
_CLEAR, _SURE = 0.01, 4  # A fall in the mean logarithm of the squared errors: as it is, and in standard errors.


@dataclass(frozen=True)
class HoldoutValidator:
    """A validator hides a tenth of the pixels from a solver, and measures how well its frames predict them."""

    solve: Solver

    def errors(self, views: list[View], pixels: Array | None = None) -> Array:
        """Return the prediction's error at each hidden pixel of each view, or NaN where there is no measurement."""
        pixels = left_out_pixels(views[0].meas.shape, _SHARE) if pixels is None else pixels
        errors = []
        for view in views:
            given = view.kept & ~pixels
            predicted = expose(self.solve(view.meas * given, view.mask * given), view.mask)
            errors.append(np.where(view.kept, view.meas - predicted, np.nan)[pixels])
        return np.concatenate(errors)


def is_clearly_better(errors: Array, before: Array, sure: float = _SURE) -> bool:
    """Tell whether `errors` are smaller than those `before`, by more than `sure` standard errors.

    Errors count by their logarithms, so that smooth parts, where a fault shows best, are not drowned by edges.
    """
    known = np.isfinite(errors + before)
    if not known.any():
        return False
    floor = np.median(before[known] ** 2) + 1e-10
    gains = np.log((before[known] ** 2 + floor) / (errors[known] ** 2 + floor))
    return bool(gains.mean() > max(_CLEAR, sure * gains.std() / len(gains) ** 0.5))
