"""Telling, at little cost, whether a scene is of the kind on which the sparse method clearly beats the networks."""

import math

import numpy as np

from scitool.camera.forward import expose
from scitool.core.arrays import Floats, as_floats
from scitool.methods.sparse.estimates import busiest_window, first_background, spread_of
from scitool.methods.sparse.sources import Problem

_LEAST_SIDE, _STEPS = 32, 60
_LEAST_CONTRAST = 1.8  # The spread of the whole picture over that of its background.
_SIGMAS = (0.9, 2.0)  # Pixels. Narrower spots give ghosts, and wider shapes are seldom all of one size.
_MOST_UNEXPLAINED = 0.25
_LEAST_BRIEFNESS = 0.4  # The share of a pixel's light that comes in one frame. Slow spots overlap themselves.


def has_fast_spots(meas: Floats, mask: Floats) -> bool:
    """Tell whether a gray snapshot shows small spots of one size, which move by more than their width each frame."""
    if min(meas.shape) < _LEAST_SIDE or len(mask) < 4 or not meas.any():
        return False
    meas, light = as_floats(meas / np.abs(meas).max()), mask.sum(0)
    background, sign = first_background(meas, light)
    excess = as_floats(sign * (meas - light * background) * (light > 0))
    noise = max(spread_of(excess[light > 0]), 0.004 * float(excess.max()))
    near, far = (
        float(np.mean(excess[lag:] * excess[:-lag]) + np.mean(excess[:, lag:] * excess[:, :-lag])) for lag in (1, 2)
    )
    if excess.std() <= _LEAST_CONTRAST * noise or not 0 < far < near:
        return False
    sigma = math.sqrt(0.75 / math.log(near / far))  # A Gaussian spot's autocorrelation is exp(-lag² / 4 sigma²).
    if not _SIGMAS[0] < sigma < _SIGMAS[1]:
        return False
    window = busiest_window(excess)
    problem = Problem(as_floats(excess[window]), as_floats(mask[window]), 0.9 * sigma)
    spots = problem.spots(problem.solve(np.zeros_like(problem.mask), problem.penalty_for(noise), _STEPS))
    unexplained = np.square(problem.excess - expose(spots, problem.mask)).sum() / np.square(problem.excess).sum()
    energy = np.square(spots).sum(0)
    briefness = np.square(energy).sum() / ((np.square(spots.sum(0)) * energy).sum() + 1e-30)
    return bool(unexplained < _MOST_UNEXPLAINED and briefness > _LEAST_BRIEFNESS)
