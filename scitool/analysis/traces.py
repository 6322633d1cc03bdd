"""Each region's mean brightness in every frame, straight from the measurement.

A region's pixels give y = sum_b M_b v_b + a sum(M) s, where v is the trace and s the region's still texture, less its
mean. Least squares gives v. All else in the region is independent of the mask, so it adds error but no bias, and the
residuals tell how much (White's sandwich, 1980). The pixels of all regions lie end to end in one array.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from scitool.camera.capture import Capture
from scitool.camera.regions import Region
from scitool.core.arrays import Array, Floats, as_floats

_SPARE = 2  # A region needs this many pixels for each unknown.
_SINGULAR = 1e-7
_ALIKE = 0.2  # The correlation of neighbours in the mask, from which their errors are not independent.
_TEXTURE_ROUNDS, _WATCHED_SNAPSHOTS = 8, 32
_TEXTURE_DOUBT = 0.3  # Under a blurred mask, this share of the texture cannot be told from the trace. From simulations.
_SURE, _NOTABLE = 4, 0.04  # Change within a region: in standard errors, and as a share of its brightness.


def least_pixels(frames: int) -> int:
    return _SPARE * (frames + 1)


@dataclass(frozen=True)
class Traces:
    """NaN where a region has too few pixels."""

    values: Floats  # (N*B, regions)
    errors: Floats  # Their standard deviations.
    is_restless: Array  # For each region: its content moves, or does not brighten as one.


class _Pixels:
    """The regions' pixels, and which are neighbours of one colour."""

    def __init__(self, regions: list[Region], size: tuple[int, int], step: int) -> None:
        self.places = np.concatenate([each.pixels for each in regions])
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
        return images.reshape(*images.shape[:-2], -1).take(self.places, -1)

    def sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts, -1, float)

    def sums_of_sides(self, values: Array) -> Array:
        return np.bincount(self.region[self.sides[0]], values, len(self.counts))

    def neighbours_sum(self, values: Array) -> Array:
        first, second = self.around
        return np.bincount(first, values[second], len(values)) + np.bincount(second, values[first], len(values))


class _Design:
    """The least-squares problems under one mask."""

    def __init__(self, pixels: _Pixels, mask: Floats, texture: Array) -> None:
        self._pixels, patterns = pixels, pixels.of(mask)
        self._frames, self.light = len(mask), patterns.sum(0)
        self._terms = as_floats(np.vstack([patterns, self.light * texture]))
        self._shares = np.zeros_like(self._terms)  # Of each pixel, in each unknown.
        self._is_solvable = pixels.sums(self.light != 0) >= least_pixels(len(mask))
        for region in np.flatnonzero(self._is_solvable):
            own = slice(pixels.starts[region], pixels.starts[region] + pixels.counts[region])
            terms = self._terms[:, own].astype(float)
            gram = terms @ terms.T
            gram[-1, -1] += 1e-6 * gram[-1, -1] or 1.0
            strengths = np.linalg.eigvalsh(gram[:-1, :-1])
            self._is_solvable[region] = strengths[0] > _SINGULAR * strengths[-1]
            if self._is_solvable[region]:
                self._shares[:, own] = np.linalg.solve(gram, terms)
        self._leverage = np.einsum("kp,kp->p", self._terms, self._shares).clip(0, 0.9)
        changes = patterns - patterns.mean(0)
        first, second = pixels.sides
        likeness = np.einsum("bp,bp->p", changes[:, first], changes[:, second])
        usual = float(likeness.mean()) if len(likeness) else 0.0
        self.is_blurred = usual > _ALIKE * len(mask) * np.square(changes).mean()
        self.likeness = likeness - usual

    def beyond_trace(self, meas: Floats) -> Array:
        """What the regions' values alone leave of the measurement."""
        values = as_floats(self._pixels.sums(self._shares[:-1] * meas)).repeat(self._pixels.counts, 1)
        return (meas - np.einsum("bp,bp->p", self._terms[:-1], values)) * self._is_solvable[self._pixels.region]

    def solve(self, meas: Floats) -> tuple[Array, Array, Array]:
        """The values and their errors, each (B, regions), and the pixels' residuals."""
        pixels = self._pixels
        unknowns = pixels.sums(self._shares * meas)
        residuals = meas - np.einsum("kp,kp->p", self._terms, as_floats(unknowns).repeat(pixels.counts, 1))
        variances = self._variances(residuals)
        if self.is_blurred:
            variances += self._variances(_TEXTURE_DOUBT * self.beyond_trace(meas))
        known = np.where(self._is_solvable, 1, np.nan)
        return (
            unknowns[: self._frames] * known,
            np.sqrt(variances) * known,
            residuals * self._is_solvable[pixels.region],
        )

    def _variances(self, residuals: Array) -> Array:
        pixels, pulls = self._pixels, self._shares[: self._frames] * (residuals / (1 - self._leverage))
        alone = pixels.sums(np.square(pulls, dtype=float))
        if not self.is_blurred:
            return alone
        nearby = np.array([each + pixels.neighbours_sum(each) for each in pulls])
        return np.maximum.reduce([alone, pixels.sums(pulls * nearby), pixels.sums(nearby**2) / 9])


class _Unrest:
    """Neighbours whose patterns are alike have like residuals only if something there changes."""

    def __init__(self, pixels: _Pixels) -> None:
        self._pixels, self._count = pixels, 0
        self._products, self._energy, self._likeness = np.zeros((3, pixels.sides.shape[1]))
        self._residuals = np.zeros(len(pixels.places))

    def add(self, residuals: Array, likeness: Array) -> None:
        self._products += residuals[self._pixels.sides].prod(0, float) * likeness
        self._energy += likeness**2
        self._likeness += likeness
        self._residuals += residuals
        self._count += 1

    def is_notable(self, brightness: Array) -> Array:
        """It is also looked for without what all snapshots share, since sharp, still edges can drown it."""
        sums, shared = self._pixels.sums_of_sides, self._residuals[self._pixels.sides].prod(0) * self._likeness
        least = (_NOTABLE * brightness) ** 2 * sums(self._energy)
        both = self._products, self._products - shared / self._count**2
        return np.any([sums(each) > np.maximum(_SURE * np.sqrt(sums(each**2)), least) for each in both], 0)


def trace(capture: Capture, regions: list[Region], exposures: Iterable[tuple[Floats, Floats]], count: int) -> Traces:
    """`exposures` are the measurement and the mask of each of the `count` snapshots that are wanted."""
    pixels = _Pixels(regions, capture.raw.size, 2 if capture.camera.bayer else 1)
    unrest, values, errors = _Unrest(pixels), [], []
    for number, (meas, design) in enumerate(_designs(pixels, exposures, _texture(capture, pixels))):
        value, error, residuals = design.solve(meas)
        values.append(as_floats(value))
        errors.append(as_floats(error))
        if number % math.ceil(count / _WATCHED_SNAPSHOTS) == 0:
            unrest.add(residuals, design.likeness)
    brightness = np.abs(np.nan_to_num(values)).mean((0, 1))
    return Traces(np.concatenate(values), np.concatenate(errors), unrest.is_notable(brightness))


def _designs(
    pixels: _Pixels, exposures: Iterable[tuple[Floats, Floats]], texture: Array
) -> Iterator[tuple[Floats, _Design]]:
    last_mask = None
    for meas, mask in exposures:
        if last_mask is None or not np.array_equal(mask, last_mask):
            design, last_mask = _Design(pixels, mask, texture), mask
        yield pixels.of(meas), design


def _texture(capture: Capture, pixels: _Pixels) -> Array:
    """From a fixed sample. Each pixel's comes from its neighbours alone, so that it owes nothing to its own mask.

    Under a blurred mask it owes them a little, which a few rounds take out.
    """
    sample, texture = [capture.exposure(number)[:2] for number in capture.sample()], np.zeros(len(pixels.places))
    for _ in range(_TEXTURE_ROUNDS):
        signal, weight = np.zeros((2, len(pixels.places)))
        for meas, design in _designs(pixels, sample, texture):
            signal += design.light * design.beyond_trace(meas)
            weight += design.light**2
        texture = pixels.neighbours_sum(signal) / (pixels.neighbours_sum(weight) + 1e-3 * weight.mean() + 1e-30)
        texture -= (pixels.sums(texture) / pixels.counts)[pixels.region]
        texture /= np.abs(texture).max() or 1
        if not design.is_blurred:
            break
    return texture
