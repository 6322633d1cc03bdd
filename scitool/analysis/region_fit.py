"""The least-squares fit of each region's B mean brightnesses to one snapshot.

A region's pixels give y = sum_b M_b v_b + a sum(M) s, where v is the trace and s the region's still texture, less its
mean. All else in the region is independent of the mask, so it adds error but no bias, and the residuals tell how much
(White's sandwich, 1980). The pixels of all regions lie end to end in one array.
"""

from typing import NamedTuple

import numpy as np

from scitool.camera.regions import Region
from scitool.core.arrays import Array, Floats, as_floats

_SPARE = 2  # A region needs this many pixels for each unknown.
_SINGULAR = 1e-7
_ALIKE = 0.2  # The correlation of neighbours in the mask, from which their errors are not independent.
_CLEAR_CHANGE = 2  # Standard errors.
_TEXTURE_DOUBT = 0.3  # Under a blurred mask, this share of the texture cannot be told from the trace. From simulations.


def least_pixels(frames: int) -> int:
    """Return how many usable pixels a region needs, for this many frames in a snapshot."""
    return _SPARE * (frames + 1)


class RegionPixels:
    """The regions' pixels, end to end, and which of them are neighbours of one colour."""

    def __init__(self, regions: list[Region], size: tuple[int, int], step: int) -> None:
        self.places = np.concatenate([each.pixels for each in regions])
        self.rows_and_columns, self.step = np.column_stack(np.divmod(self.places, size[1])), step
        self.counts = np.array([len(each.pixels) for each in regions])
        self.starts = np.cumsum(self.counts) - self.counts
        self.region = np.repeat(np.arange(len(regions)), self.counts)
        stride = size[1] + 2 * step  # So that no row's end has a neighbour in the next.
        keys = (self.region * (size[0] + 2 * step) + self.places // size[1]) * stride + self.places % size[1]

        def pairs(distance: int) -> Array:
            other = np.searchsorted(keys, keys + distance).clip(max=len(keys) - 1)
            found = np.flatnonzero(keys[other] == keys + distance)
            return np.stack([found, other[found]])

        self.sides = np.hstack([pairs(step), pairs(step * stride)])
        self.around = np.hstack([self.sides, pairs(step * (stride + 1)), pairs(step * (stride - 1))])

    def of(self, images: Floats) -> Floats:
        """Pick the regions' pixels from images, (..., H, W)."""
        return images.reshape(*images.shape[:-2], -1).take(self.places, -1)

    def span(self, region: int) -> slice:
        """Return where one region's pixels lie."""
        return slice(self.starts[region], self.starts[region] + self.counts[region])

    def sums(self, values: Array) -> Array:
        """Add up the pixels' values in each region."""
        return np.add.reduceat(values, self.starts, -1, float)

    def means(self, values: Array) -> Array:
        """Average the pixels' values in each region."""
        return self.sums(values) / self.counts

    def sums_of_sides(self, values: Array) -> Array:
        """Add up, in each region, values that belong to the pairs of adjacent pixels."""
        return np.bincount(self.region[self.sides[0]], values, len(self.counts))

    def neighbours_sum(self, values: Array) -> Array:
        """Add up the values of each pixel's eight neighbours, as far as they are in its region."""
        first, second = self.around
        return np.bincount(first, values[second], len(values)) + np.bincount(second, values[first], len(values))


class RegionFit(NamedTuple):
    """The answer for one snapshot. The values and variances are NaN where a region cannot be solved."""

    values: Array  # (B, regions)
    variances: Array  # (B, regions)
    residuals: Array  # One for each pixel.


class Design:
    """The regions' least-squares problems under one mask, solved as far as they can be without a measurement.

    With a `response`, each pixel follows its region's values by that factor. Without one, all follow alike.
    """

    def __init__(self, pixels: RegionPixels, patterns: Floats, texture: Array, response: Array | None = None) -> None:
        self._pixels, self._frames, self.light = pixels, len(patterns), patterns.sum(0)
        self.patterns, self._texture = patterns, texture
        self._responding: tuple[Array, Design] | None = None
        self._terms = as_floats(
            np.vstack([patterns if response is None else patterns * response, self.light * texture])
        )
        self._shares = np.zeros_like(self._terms)  # Of each pixel, in each unknown.
        self.is_solvable = pixels.sums(self.light != 0) >= least_pixels(len(patterns))
        for region in np.flatnonzero(self.is_solvable).tolist():
            terms = self._terms[:, pixels.span(region)].astype(float)
            gram = terms @ terms.T
            gram[-1, -1] += 1e-6 * gram[-1, -1] or 1.0
            strengths = np.linalg.eigvalsh(gram[:-1, :-1])
            self.is_solvable[region] = strengths[0] > _SINGULAR * strengths[-1]
            if self.is_solvable[region]:
                self._shares[:, pixels.span(region)] = np.linalg.solve(gram, terms)
        self._leverage = np.einsum("kp,kp->p", self._terms, self._shares).clip(0, 0.9)
        changes = patterns - patterns.mean(0)
        first, second = pixels.sides
        likeness = np.einsum("bp,bp->p", changes[:, first], changes[:, second])
        usual = float(likeness.mean()) if len(likeness) else 0.0
        self.is_blurred = usual > _ALIKE * len(patterns) * np.square(changes).mean()
        self.likeness = likeness - usual  # Of the patterns at each pair of adjacent pixels.

    def with_response(self, response: Array) -> "Design":
        """Return the same problems for pixels that have this `response`. The last answer is kept."""
        if np.all(response == 1):
            return self
        if not self._responding or self._responding[0] is not response:
            self._responding = response, Design(self._pixels, self.patterns, self._texture, response)
        return self._responding[1]

    def beyond_trace(self, meas: Array) -> Array:
        """Return what the regions' values alone leave of the measurement."""
        values = as_floats(self._pixels.sums(self._shares[:-1] * meas)).repeat(self._pixels.counts, 1)
        return (meas - np.einsum("bp,bp->p", self._terms[:-1], values)) * self.is_solvable[self._pixels.region]

    def solve(self, meas: Array) -> RegionFit:
        """Fit the measurement at the regions' pixels."""
        pixels = self._pixels
        unknowns = pixels.sums(self._shares * meas)
        residuals = meas - np.einsum("kp,kp->p", self._terms, as_floats(unknowns).repeat(pixels.counts, 1))
        variances = self._variances(residuals)
        if self.is_blurred:
            variances += self._variances(_TEXTURE_DOUBT * self.beyond_trace(meas))
        known = np.where(self.is_solvable, 1, np.nan)
        return RegionFit(unknowns[:-1] * known, variances * known, residuals * self.is_solvable[pixels.region])

    def exposed(self, values: Array) -> Array:
        """Return the measurement of regions that are even and have these `values`, (B, regions)."""
        return np.einsum("bp,bp->p", self.patterns, np.nan_to_num(values).repeat(self._pixels.counts, 1))

    def left_by_scaling(self, values: Array, texture: Array) -> Array:
        """Return the residuals that a `texture` would leave if it brightened with the regions' `values`."""
        return self.solve(texture * self.exposed(values)).residuals

    def without_scaling(self, fit: RegionFit) -> Array:
        """Return a fit's residuals, less what comes of a still texture that brightens with its region."""
        pixels, expected = self._pixels, self.left_by_scaling(fit.values, self._texture)
        share = pixels.sums(expected * fit.residuals) / (pixels.sums(expected**2) + 1e-300)
        does_brighten = fit.values.var(0) > _CLEAR_CHANGE**2 * fit.variances.mean(0)
        return fit.residuals - (does_brighten * share)[pixels.region] * expected

    def covariance(self, fit: RegionFit, region: int) -> Array:
        """Return the covariance of one region's values, (B, B)."""
        own = self._pixels.span(region)
        pulls = self._shares[:-1, own] * (fit.residuals[own] / (1 - self._leverage[own])).astype(float)
        products = pulls @ pulls.T
        factors = np.sqrt(fit.variances[:, region] / (products.diagonal() + 1e-300))
        return products * np.outer(factors, factors)

    def _variances(self, residuals: Array) -> Array:
        pixels, pulls = self._pixels, self._shares[:-1] * (residuals / (1 - self._leverage))
        alone = pixels.sums(np.square(pulls, dtype=float))
        if not self.is_blurred:
            return alone
        nearby = np.array([each + pixels.neighbours_sum(each) for each in pulls])
        return np.maximum.reduce([alone, pixels.sums(pulls * nearby), pixels.sums(nearby**2) / 9])
