"""What the fits of several snapshots tell together: whether a region is rigid, and what its texture leaks."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from scitool.analysis.motion.fit import Fit
from scitool.analysis.motion.window import moved
from scitool.analysis.texture_leak import LEAST_SNAPSHOTS
from scitool.core.arrays import Array, as_floats

_SURE = 5  # Standard errors.
_NOTABLE, _HOPELESS = 0.2, 0.5  # Change that the fit leaves, as a share of the change that it explains.
_UNEVEN = 0.1  # The share of the motion that one side of the region lacks.
_DOUBTFUL = 0.05  # A repeating pattern that a leak would give less often than this is the scene's.


class Rigidity(NamedTuple):
    """A region deforms if one shift and one brightness explain only most of its change, and is lost if not most."""

    is_deforming: bool
    is_lost: bool

    @classmethod
    def of(cls, fits: list[Fit]) -> "Rigidity":
        """Judge a region by its fits."""
        left, scatter, explained = np.mean([_changes(each) for each in fits], 0)
        is_sure = left > _SURE * scatter
        is_lost = is_sure and left > _HOPELESS * explained and max(np.abs(each.shifts).max() for each in fits) > 1
        return cls(bool(is_sure and left > _NOTABLE * explained) or _is_uneven(fits), bool(is_lost))


def _changes(fit: Fit) -> tuple[float, float, float]:
    """Return the variance in time that a fit leaves in the region, its standard error, and the variance it explains.

    Where change is left, neighbours whose patterns are alike have like residuals.
    """
    design = fit.design
    patterns, products, energy = design.mask - design.mask.mean(0), [], 1e-30
    for first, second in ((np.s_[..., 1:, :, :], np.s_[..., :-1, :, :]), (np.s_[..., 1:, :], np.s_[..., :-1, :])):
        is_used = design.weights[first] * design.weights[second] > 0
        likeness = np.einsum("bhwc,bhwc->hwc", patterns[first], patterns[second])[is_used]
        likeness -= likeness.sum() / max(len(likeness), 1)
        products.append((fit.residuals[first] * fit.residuals[second])[is_used] * likeness)
        energy += float(likeness @ likeness)
    both = np.concatenate(products)
    pictures = design.pictures if design.shifts.any() else moved(design.pictures[0], fit.shifts)
    explained = np.sum(pictures.var(0) * design.weights) / (design.weights.sum() + 1e-30)
    return float(both.sum() / energy), float(np.sqrt(both @ both) / energy), float(explained)


def _is_uneven(fits: list[Fit]) -> bool:
    """Tell whether the pixels on one side of some row or column ask for clearly less motion than the rest."""
    shifts = np.array([each.shifts for each in fits])
    shifts = as_floats(shifts - shifts.mean((0, 1)))
    votes = np.sum([np.tensordot(own.T, fit.pulls(), 2) for fit, own in zip(fits, shifts, strict=True)], 0)
    largest = max(np.abs(votes.sum(axes).cumsum()).max() for axes in ((0, 2), (1, 2)))
    return bool(largest > max(_SURE / 2 * np.sqrt(np.square(votes).sum()), _UNEVEN * np.square(shifts).sum()))


def leak_variances(fits: list[Fit]) -> Array:
    """Return the variance, (B, 2), of the error that these snapshots share, if they share a mask."""
    pulls, count = [each.pulls() for each in fits], len(fits)
    mean = np.mean(pulls, 0)
    noise = np.mean([fit.variances(each - mean) for fit, each in zip(fits, pulls, strict=True)], 0) / max(count - 1, 1)
    return np.maximum(fits[0].variances(mean) - noise, 0)


def without_leak(shifts: Array, variances: Array, leak: Array) -> tuple[Array, Array]:
    """Take out of the shifts, (N*B, 2), the pattern that repeats in every snapshot, as far as it is a leak.

    Under one mask, the template's errors shift each frame in the same way in every snapshot. A pattern that is larger
    than they could make it is the scene's, and stays whole.
    """
    shifts, variances = (each.reshape(-1, *leak.shape).copy() for each in (shifts, variances))
    for axis in range(2):
        is_whole = np.isfinite(shifts[..., axis]).all(1)
        count, own = int(is_whole.sum()), np.s_[is_whole, :, axis]
        if count < LEAST_SNAPSHOTS or len(leak) < 2:
            continue
        changes = shifts[own] - shifts[own].mean(1, keepdims=True)
        leaked = np.minimum(leak[:, axis], variances[own].mean(0))
        expected = leaked + (variances[own].mean(0) - leaked) / count
        probability = chdtrc(len(leak) - 1, np.sum(changes.mean(0) ** 2 / (expected + 1e-30)))
        if probability > _DOUBTFUL:
            share = leaked / (leaked + changes.var(0, ddof=1).mean() / count + 1e-30)
            shifts[own] -= share * changes.mean(0)
            doubt = _DOUBTFUL / probability * np.mean((share * changes.mean(0)) ** 2)  # It may have been the scene's.
            variances[own] = variances[own] * (1 - share * leaked / (variances[own].mean(0) + 1e-30)) + doubt
    return shifts.reshape(-1, 2), variances.reshape(-1, 2)
