"""The best estimate of a signal that every snapshot shares, in a region that brightens as one.

Dividing the mean snapshot by sum(M) gives s (1 + sum_b d_b M_b / sum(M)), where s is the still texture and d_b the
signal. Generalised least squares takes s for a Gaussian process, whose width and roughness are fitted by restricted
maximum likelihood. So the smoother the texture, the fainter the signal that can be told from it.

That fit is linear only for a faint signal. A strong one is fitted again, dividing by sum(g_b M_b) for its gains g.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from scitool.core.arrays import Array

_TILE = 16  # Each tile of a region has a texture of its own.
_WIDTHS = (0.8, 1.6, 3.2)  # Of the texture's Gaussian correlation, in pixels.
_ROUGHNESS = 10.0 ** np.arange(-4, 1.1, 0.5)  # The variance that neighbours do not share, over that which they do.
_MOST_ROUNDS = 4
_FAINT, _CLEAR = 0.1, 4  # A step in the gains needs no further round under this size, or this many standard errors.
_LEAST_GAIN = 0.15  # Dividing by a dark frame's own gain would give mostly noise.
_LEAST_LEVEL = 0.3  # Of a tile's mean value.
_LEAST_LIGHT = 0.3  # Of the mean. Dividing by less would give mostly noise.


class LockedSignal(NamedTuple):
    """Each frame's brightness over their mean comes with its covariance."""

    gains: Array  # (B,)
    covariance: Array  # (B, B)


def fit_locked_signal(
    meas: Array, patterns: Array, places: Array, step: int, most_tiles: int = 4
) -> LockedSignal | None:
    """Fit one region, or return None if it has too little light. `places` is (pixels, 2), and `step` 2 for Bayer."""
    guess = np.ones(len(patterns))
    for _ in range(_MOST_ROUNDS):
        if not (found := _fit_near(guess, meas, patterns, places, step, most_tiles)):
            break
        lifted = np.maximum(found.gains, _LEAST_GAIN)
        before, guess = guess, lifted / lifted.mean()
        if np.all(np.abs(guess - before) < np.maximum(_FAINT, _CLEAR * np.sqrt(found.covariance.diagonal()))):
            break
    return found


def _fit_near(
    guess: Array, meas: Array, patterns: Array, places: Array, step: int, most_tiles: int
) -> LockedSignal | None:
    """Fit how the gains differ from a `guess`, whose mean is 1."""
    light, contrasts = guess @ patterns, helmert(len(patterns))
    usable = patterns.sum(0) > _LEAST_LIGHT * patterns.sum(0).mean()
    keys = np.column_stack([(places - places.min(0)) // (_TILE * step), places % step])
    _, tiles = np.unique(keys[usable], axis=0, return_inverse=True)
    counts = np.bincount(tiles)
    precision, pull = np.zeros((len(contrasts), len(contrasts))), np.zeros(len(contrasts))
    for tile in np.lexsort((np.random.default_rng(0).random(len(counts)), -counts))[: most_tiles * step]:
        own = np.flatnonzero(usable)[tiles == tile]
        values = meas[own] / light[own]
        if len(own) >= 4 * len(patterns) and abs(values.mean()) > 0.5 * values.std() > 0:
            terms = np.vstack([np.ones(len(own)), contrasts @ patterns[:, own] / light[own]])
            found, own_precision = _fit_tile(values / values.mean(), terms, (places[own] - places[own].min(0)) // step)
            precision, pull = precision + own_precision, pull + own_precision @ found
    if np.linalg.matrix_rank(precision) < len(contrasts):
        return None
    covariance = np.linalg.inv(precision)
    return LockedSignal(guess + contrasts.T @ covariance @ pull, contrasts.T @ covariance @ contrasts)


def _fit_tile(values: Array, terms: Array, places: Array) -> tuple[Array, Array]:
    """Return the other terms' factors over the first one's, and their precision, under the likeliest texture."""
    freedom = len(values) - len(terms)
    best: tuple[float, Array, Array] = np.inf, np.zeros(len(terms)), np.zeros((len(terms), len(terms)))
    for variances, waves in _texture_modes(tuple(places.ravel().tolist())):
        own_terms, own_values = terms @ waves, values @ waves
        for roughness in _ROUGHNESS:
            weights = 1 / (variances.clip(0) + roughness)
            normal = own_terms * weights @ own_terms.T + 1e-9 * np.eye(len(terms))
            factors = np.linalg.solve(normal, own_terms * weights @ own_values)
            scale = weights @ np.square(own_values - factors @ own_terms) / freedom + 1e-16
            loss = freedom * np.log(scale) - np.log(weights).sum() + np.linalg.slogdet(normal)[1]
            if loss < best[0]:
                best = loss, factors, normal / scale
    _, factors, normal = best
    level = max(factors[0], _LEAST_LEVEL)
    return factors[1:] / level, level**2 * (normal[1:, 1:] - np.outer(normal[1:, 0], normal[0, 1:]) / normal[0, 0])


@functools.lru_cache(maxsize=8)  # Rectangular regions share their shapes.
def _texture_modes(coordinates: tuple[int, ...]) -> list[tuple[Array, Array]]:
    """Return, for each width, the eigenvalues and eigenvectors of the texture's covariance at these places."""
    places = np.reshape(coordinates, (-1, 2))
    distances = np.square(places[:, None] - places).sum(2)
    return [np.linalg.eigh(np.exp(-distances / (2 * width**2))) for width in _WIDTHS]
