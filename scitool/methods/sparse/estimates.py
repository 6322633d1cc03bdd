"""What the sparse method finds out for itself: the background, whether spots are bright or dark, and their width."""

from types import EllipsisType

import cv2
import numpy as np

from scitool.camera.forward import expose, left_out_pixels
from scitool.core.arrays import Array, Floats, as_floats
from scitool.methods.sparse.sources import Problem

_BACKGROUND_SIGMA = 5.0  # Pixels.
_SIGMAS = (0.4, 5.0)
_NARROWING, _MOST_NARROWINGS, _MISFIT_OVER_NOISE = 0.93, 3, 2.0
_LEAST_MISFIT = 0.02  # Of the spots' energy. Even with no noise, spots of many sizes leave this much.
_TRIAL_SIDE, _TRIAL_STEPS, _TRIAL_SHARE = 96, 70, 0.12


def spread_of(values: Array) -> float:
    """Return a standard deviation that spots do not sway, from the median absolute deviation."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values)))) if values.size else 0.0


def background_under(meas: Floats, light: Floats, clear: Array) -> Floats:
    """Estimate the background from the `clear` pixels, which no spot lies on. Where those are few, look farther."""
    weights = as_floats(light * (clear if np.any(light * clear) else 1))
    background = np.full_like(meas, (weights * meas).sum() / ((weights * light).sum() + 1e-12))
    for sigma in (4 * _BACKGROUND_SIGMA, _BACKGROUND_SIGMA):
        signal, weight = (_smooth(weights * each, sigma) for each in (meas, light))
        trace = 0.02 * float(np.mean(light**2)) + 1e-12
        background = as_floats((signal + trace * background) / (weight + trace))
    return background


def _smooth(image: Floats, sigma: float) -> Array:
    """Approximate a Gaussian blur by three box filters, which cost the same at any width."""
    for _ in range(3):
        image = as_floats(cv2.blur(image, (2 * round(sigma) + 1,) * 2))
    return image


def first_background(meas: Floats, light: Floats) -> tuple[Floats, float]:
    """Return the background, and the spots' sign: 1 if bright, -1 if dark."""
    lit = light > 0
    background = background_under(meas, light, lit)
    sign = 1.0 if np.sum((meas - light * background)[lit].astype(float) ** 3) >= 0 else -1.0
    for _ in range(4):
        excess = sign * (meas - light * background)
        is_spot = cv2.blur(excess, (3, 3)) > 1.5 * spread_of(excess[lit]) + 1e-6
        background = background_under(meas, light, cv2.dilate(is_spot.astype(np.uint8), np.ones((3, 3))) == 0)
    return background, sign


def busiest_window(excess: Floats) -> tuple[EllipsisType, slice, slice]:
    """Return the index of the small part of a frame that has the most spots."""
    size = [min(side, _TRIAL_SIDE) for side in excess.shape]
    crowding = cv2.boxFilter(np.abs(excess), -1, size[::-1], anchor=(0, 0), borderType=cv2.BORDER_CONSTANT)
    corners = crowding[: len(excess) - size[0] + 1, : excess.shape[1] - size[1] + 1]
    top, left = np.unravel_index(corners.argmax(), corners.shape)
    return np.s_[..., top : top + size[0], left : left + size[1]]


def spot_width(excess: Floats, mask: Floats, noise: float, variance: Floats) -> float:
    """Return the sigma in pixels that best predicts left-out pixels, where the frame has the most spots.

    That errs on the wide side, so it is then narrowed while the fit is far worse than the noise's `variance`.
    """
    window = busiest_window(excess)
    excess, mask = as_floats(excess[window]), as_floats(mask[window])
    hidden = left_out_pixels(excess.shape, _TRIAL_SHARE)

    def misfit(sigma: float, shown: Array, scored: Array) -> float:
        problem = Problem(excess * shown, mask * shown, sigma)
        sources = problem.solve(np.zeros_like(mask), problem.penalty_for(noise + 0.005 * excess.max()), _TRIAL_STEPS)
        return float(np.square(excess - expose(problem.spots(sources), mask))[scored].sum())

    def left_out(log_sigma: float) -> float:
        return misfit(float(np.exp(log_sigma)), ~hidden, hidden)

    from scipy.optimize import minimize_scalar  # Every run of the default imports this module, for its advice.

    sigma = float(np.exp(minimize_scalar(left_out, bounds=np.log(_SIGMAS), options={"xatol": 0.08}).x))
    every = np.ones_like(hidden)
    allowed = max(_MISFIT_OVER_NOISE * float(variance[window].sum()), _LEAST_MISFIT * float(np.square(excess).sum()))
    for _ in range(_MOST_NARROWINGS):
        if misfit(sigma, every, every) < allowed:
            break
        sigma *= _NARROWING
    return sigma
