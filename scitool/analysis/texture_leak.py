"""Taking out what a region's still texture adds to its trace.

Under one mask, a texture leaks into a region's B values in the same way in every snapshot, like a signal that is
locked to the camera. The mean snapshot's residuals tell how large that leak can be. If the values that all snapshots
share are that close to a steady light, or to the gains of the whole picture, the difference is leak and is taken out.
If they are not, the region has a locked signal of its own, and they are kept with the leak's size as their error.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from scitool.analysis.region_fit import Design, RegionFit, RegionPixels
from scitool.core.arrays import Array, Floats

LEAST_SNAPSHOTS = 4  # With fewer, what they share cannot be told from a brief event.
_FALSE_ALARMS = 2e-4  # The share of steady regions whose leak passes for a signal.
_DOUBTFUL = 0.02  # A gap that is less probable than this may be a signal, and its whole size counts as error.
_CLEARLY_STEADY = 12  # The fall in chi-squared that shows a region to be steady, when the whole picture is not.
_WIDER_IF_BLURRED = 2.5  # Texture as wide as a blurred mask's features hides from the residuals. From simulations.
_OUTLIER = 2.5  # Standard deviations.


@dataclass(frozen=True)
class Baseline:
    """What the snapshots under one mask share. Each snapshot is fitted as its difference from that."""

    pixels: RegionPixels
    meas: Array  # The mean snapshot, at the regions' pixels.
    fit: RegionFit  # Of that, with the leak taken out of the values, and the variance that is left.
    snapshots: int

    def solve(self, design: Design, meas: Floats) -> RegionFit:
        """Fit one snapshot. The baseline counts as far as its texture shows, so a fading region is followed."""
        pixels, texture = self.pixels, self.fit.residuals * (design.light != 0)
        rest = design.solve(meas).residuals
        share = (pixels.sums(rest * texture) / (pixels.sums(texture**2) + 1e-300)).clip(0)
        change = design.solve(meas - share[pixels.region] * self.meas * (design.light != 0))
        variances = change.variances * self.snapshots / (self.snapshots - 1) + share**2 * self.fit.variances
        return RegionFit(change.values + share * self.fit.values, variances, rest)


def find_baseline(pixels: RegionPixels, design: Design, sample: Array, gains: Array, picture_pixels: int) -> Baseline:
    """Find what the snapshots of `sample`, (N, pixels), share. The `gains` were fitted to `picture_pixels` pixels."""
    mean, count = sample.mean(0, dtype=float), len(sample)
    fit, changes = design.solve(mean), [design.solve(each - mean) for each in sample]
    usual, spread = _robust_mean(np.array([each.values for each in changes]))
    noise = np.mean([each.variances for each in changes], 0) / (count - 1)
    values, variances = fit.values.copy(), np.zeros_like(fit.values)
    for region in np.flatnonzero(design.is_solvable).tolist():
        covariance = design.covariance(fit, region)
        leak = covariance * max(1 - noise[:, region].sum() / (covariance.trace() + 1e-300), 0)
        leak *= _WIDER_IF_BLURRED if design.is_blurred else 1
        chance = np.diag(np.maximum(spread[:, region] / count, noise[:, region]))
        shared, precision = values[:, region] + usual[:, region], pixels.counts[region] / picture_pixels
        false_part, variances[:, region] = _leak_in(shared, leak, chance, gains, precision)
        values[:, region] -= false_part
    return Baseline(pixels, mean, RegionFit(values, variances, fit.residuals), count)


def _robust_mean(values: Array) -> tuple[Array, Array]:
    """Return the mean and variance over the first axis of (N, B, regions), with spikes pulled in."""
    middle = np.median(values, 0)
    limit = _OUTLIER * 1.4826 * np.median(np.abs(values - middle), (0, 1)) * (1 + 2 / len(values))
    is_usual = np.abs(values - middle) <= limit
    pulled = middle + np.where(is_usual, values - middle, 0)
    return pulled.mean(0), np.broadcast_to(pulled.var(0, ddof=1).mean(0), middle.shape)


def _leak_in(shared: Array, leak: Array, chance: Array, gains: Array, gains_variance: float) -> tuple[Array, Array]:
    """Return the leak in a region's `shared` values, and the variance of each value once it is taken out.

    `leak` is the covariance of the leak, and `chance` that of a mean over a few snapshots of the noise and of any
    signal that is not locked to the camera. `gains_variance` is the variance of the gains, as a share of the leak's.
    """
    count = len(shared)
    centring = np.eye(count) - 1 / count  # The texture's share in the snapshot's mean cannot be known.
    leak_in_mean, leak_in_shape = leak.mean(), centring @ leak @ centring
    if not leak_in_shape.any():
        return np.zeros(count), leak.diagonal()
    inverse = np.linalg.pinv(leak_in_shape + centring @ chance @ centring, 1e-9, hermitian=True)
    steady, with_gains = shared - shared.mean(), shared - shared.mean() * gains / gains.mean()
    follows_gains = (
        np.ptp(gains) > 0 and with_gains @ inverse @ with_gains < steady @ inverse @ steady + _CLEARLY_STEADY
    )
    gap = with_gains if follows_gains else steady
    probability = _probability_of(gap, inverse)
    if probability < _FALSE_ALARMS:
        return np.zeros(count), leak.diagonal()
    share = leak_in_shape @ inverse
    left = (leak_in_shape - share @ leak_in_shape).diagonal() + follows_gains * gains_variance * leak.diagonal()
    doubt = min(_DOUBTFUL / probability, 1) ** 2
    return share @ gap, np.maximum(left, 0) + leak_in_mean + doubt * np.mean((share @ gap) ** 2)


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
