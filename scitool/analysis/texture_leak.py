"""Taking out what a region's still texture adds to its trace.

Under one mask, a texture leaks into a region's B values in the same way in every snapshot, like a signal that is
locked to the camera. The values that all snapshots share are therefore compared with what the region is likely to
do: stay steady, follow the gains of the whole picture, or have a locked signal that is clear in a better fit of its
texture. If the leak can explain the difference, it is taken out. If not, the values stay, and the leak is their error.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from scitool.analysis.locked_signal import LockedSignal, fit_locked_signal
from scitool.analysis.region_fit import Design, RegionFit, RegionPixels
from scitool.core.arrays import Array, Floats

LEAST_SNAPSHOTS = 4  # With fewer, what they share cannot be told from a brief event.
_FALSE_ALARMS = 2e-4  # The share of steady regions whose leak passes for a signal.
_DOUBTFUL = 0.02  # A gap that is less probable than this may be a signal, and its whole size counts as error.
_CLEARLY_STEADY = 12  # The fall in chi-squared that shows a region to be steady, when the whole picture is not.
_LEAK_DOUBT = 6  # Texture as wide as a blurred mask's features hides from the residuals. From simulations.
_PULSED_DOUBT = 3  # A pulsed light makes the texture's fit rougher than it seems. From simulations.
_BLURRED_DOUBT = 1.5  # So does a blurred mask, whose features can line up with the texture's. From simulations.
_NEGLIGIBLE = 0.1  # A leak's variance, over that of the mean's noise.
_LEAST_LIGHT = 0.1  # Of a region's usual light.
_CLEAR_RESPONSE = 4  # Standard errors.
_OUTLIER = 2.5  # Standard deviations.


@dataclass(frozen=True)
class Baseline:
    """What the snapshots under one mask share. Each snapshot is fitted as its difference from that."""

    pixels: RegionPixels
    meas: Array  # The mean snapshot, at the regions' pixels.
    fit: RegionFit  # Of that, with the leak taken out of the values, and the variance that is left.
    snapshots: int
    response: Array  # How much each pixel brightens when its region does. The mean over a region is 1.

    def solve(self, design: Design, meas: Floats) -> RegionFit:
        """Fit one snapshot. The baseline counts as far as its texture shows, so a fading region is followed."""
        pixels, texture = self.pixels, self.fit.residuals * (design.light != 0)
        rest = design.solve(meas).residuals
        share = (pixels.sums(rest * texture) / (pixels.sums(texture**2) + 1e-300)).clip(0)
        difference = meas - share[pixels.region] * self.meas * (design.light != 0)
        change = design.with_response(self.response).solve(difference)
        variances = change.variances * self.snapshots / (self.snapshots - 1) + share**2 * self.fit.variances
        return RegionFit(change.values + share * self.fit.values, variances, rest)


def find_baseline(pixels: RegionPixels, design: Design, sample: Array, picture: LockedSignal | None) -> Baseline:
    """Find what the snapshots of `sample`, (N, pixels), share. `picture` holds the whole picture's gains, if any."""
    mean, count = sample.mean(0, dtype=float), len(sample)
    fit, changes = design.solve(mean), [design.solve(each - mean) for each in sample]
    usual, spread = _robust_mean(np.array([each.values for each in changes]))
    noise = np.mean([each.variances for each in changes], 0) / (count - 1)
    values, variances = fit.values.copy(), np.zeros_like(fit.values)
    for region in np.flatnonzero(design.is_solvable).tolist():
        covariance = design.covariance(fit, region)
        leak = covariance * max(1 - noise[:, region].sum() / (covariance.trace() + 1e-300), 0)
        chance = np.diag(np.maximum(spread[:, region] / count, noise[:, region]))
        shared, own = values[:, region] + usual[:, region], pixels.span(region)
        if leak.trace() < max(_NEGLIGIBLE * chance.trace(), 1e-12 * (shared @ shared)):
            variances[:, region] = leak.diagonal()
            continue
        level, patterns = float(shared.mean()) or 1.0, design.patterns[:, own]
        usual_meas = mean[own] + usual[:, region] @ patterns
        locked = fit_locked_signal(usual_meas, patterns, pixels.rows_and_columns[own], pixels.step)
        locked = locked or LockedSignal(1 + (shared - shared.mean()) / level, leak / level**2)
        locked = locked._replace(covariance=locked.covariance * (_BLURRED_DOUBT if design.is_blurred else 1))
        likely, doubt = _likely_gains(locked, chance / level**2, picture)
        false_part, variances[:, region] = _leak_in(shared - level * likely, likely, leak, chance, level**2 * doubt)
        values[:, region] -= false_part
    response = _response(pixels, design, mean, values, changes)
    return Baseline(pixels, mean, RegionFit(values, variances, fit.residuals), count, response)


def _response(pixels: RegionPixels, design: Design, mean: Array, values: Array, changes: list[RegionFit]) -> Array:
    """Return how much each pixel brightens with its region: by its own brightness, evenly, or in between.

    A lit surface or a stained cell brightens in proportion, and a glow in front of a texture does not. The `changes`
    from the `mean` snapshot, which has these `values`, tell which it is.
    """
    even = design.exposed(values)
    # The second term holds a pixel that saw little light near its region's mean.
    texture = (mean - even) * even / (even**2 + (_LEAST_LIGHT**2 * pixels.means(even**2))[pixels.region] + 1e-300)
    texture -= pixels.means(texture)[pixels.region]
    expected = np.array([design.left_by_scaling(each.values, texture) for each in changes])
    products, energy = expected * [each.residuals for each in changes], pixels.sums(np.square(expected).sum(0))
    overlap = pixels.sums(products.sum(0))
    is_clear = overlap > _CLEAR_RESPONSE * np.sqrt(pixels.sums(np.square(products).sum(0)))
    return 1 + (is_clear * overlap / (energy + 1e-300)).clip(0, 1)[pixels.region] * texture


def _robust_mean(values: Array) -> tuple[Array, Array]:
    """Return the mean and variance over the first axis of (N, B, regions), with spikes pulled in."""
    middle = np.median(values, 0)
    limit = _OUTLIER * 1.4826 * np.median(np.abs(values - middle), (0, 1)) * (1 + 2 / len(values))
    is_usual = np.abs(values - middle) <= limit
    pulled = middle + np.where(is_usual, values - middle, 0)
    return pulled.mean(0), np.broadcast_to(pulled.var(0, ddof=1).mean(0), middle.shape)


def _likely_gains(locked: LockedSignal, chance: Array, picture: LockedSignal | None) -> tuple[Array, Array]:
    """Return the simplest gains that agree with a region's `locked` signal, and their variances.

    `chance` is the covariance of a mean over a few snapshots of the noise, and of any signal that is not locked.
    """
    gap, variances = locked.gains - 1, np.zeros(len(chance))
    inverse = _inverse_of_shape(locked.covariance + chance)
    if picture:
        other_gap = locked.gains - picture.gains
        other_inverse = _inverse_of_shape(_PULSED_DOUBT * locked.covariance + chance + picture.covariance)
        if other_gap @ other_inverse @ other_gap < gap @ inverse @ gap + _CLEARLY_STEADY:
            gap, inverse, variances = other_gap, other_inverse, picture.covariance.diagonal()
    probability = _probability_of(gap, inverse)
    if probability < _FALSE_ALARMS:
        return locked.gains, locked.covariance.diagonal()
    return locked.gains - gap, variances + min(_DOUBTFUL / probability, 1) ** 2 * np.mean(gap**2)


def _leak_in(gap: Array, gains: Array, leak: Array, chance: Array, doubt: Array) -> tuple[Array, Array]:
    """Return how much of the `gap` from a region's likely values is leak, and each value's variance without it.

    `leak` and `chance` are covariances, and `doubt` holds the variances of the likely values, which have these `gains`.
    """
    if _probability_of(gap, _inverse_of_shape(_LEAK_DOUBT * leak + chance + np.diag(doubt))) < _FALSE_ALARMS:
        return np.zeros(len(gap)), leak.diagonal()  # The region does not brighten as one.
    in_shape = _shape_of(leak)
    share = in_shape @ _inverse_of_shape(leak + chance)
    in_level = leak.mean() * np.maximum(1 + share @ gains, 1) ** 2  # A bright frame multiplies the level's error.
    return share @ gap, np.maximum((in_shape - share @ in_shape).diagonal(), 0) + in_level + np.square(share) @ doubt


def _shape_of(covariance: Array) -> Array:
    """Return the covariance of values less their mean. The texture's share in a snapshot's mean cannot be known."""
    centring = np.eye(len(covariance)) - 1 / len(covariance)
    return centring @ covariance @ centring


def _inverse_of_shape(covariance: Array) -> Array:
    return np.linalg.pinv(_shape_of(covariance), 1e-9, hermitian=True)


def _probability_of(gap: Array, inverse: Array) -> float:
    """Return the chance of so large a `gap`, given its `inverse` covariance: as a whole, a wave, or a single frame."""
    count, pull = len(gap), inverse @ gap
    waves = np.exp(2j * np.pi * np.outer(np.arange(1, count // 2 + 1), np.arange(count)) / count)
    pairs = np.stack([waves.real, waves.imag], 1)
    overlaps, strengths = pairs @ pull, pairs @ inverse @ pairs.swapaxes(1, 2)
    as_waves = np.einsum("wi,wij,wj->w", overlaps, np.linalg.pinv(strengths, 1e-9, hermitian=True), overlaps)
    as_frames = pull**2 / (inverse.diagonal() + 1e-300)
    chances = chdtrc(count - 1, gap @ pull), len(waves) * chdtrc(2, as_waves.max()), count * chdtrc(1, as_frames.max())
    return float(min(len(chances) * min(chances), 1))
