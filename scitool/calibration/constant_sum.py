"""Where a mask lies whose sum is the same at every pixel.

Such a mask leaves no trace in a still scene, so a still texture cancels exactly between snapshots. In what is left,
neighbours whose patterns are alike change alike, which gives the shift in whole pixels. In a small patch, the change
is the patterns times a brightness and the still picture's two slopes, which gives the fraction of a pixel.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np
import scipy  # Its modules load at first use.

from scitool.calibration.alignment import KERNELS, Alignment
from scitool.camera.capture import Capture
from scitool.core.arrays import Array, Floats, as_floats

_SNAPSHOTS, _MOST_MASKS, _WINDOW = 12, 4, 256
_SURE, _REACH, _SURE_IF_NEAR = 8, 8, 6.0  # Standard errors: over all shifts, and over those within this many pixels.
_LEAD = 1.3  # Of the best shift's score over any far from it.
_AS_GOOD = 0.8  # Of the best shift's score.
_FITTED_PIXELS, _PIXELS_PER_FRAME, _MOST_FRAMES = 4096, 8, 64
_MARGIN = 4  # Round a patch: room to move, interpolate and sharpen its mask.
_NUDGE, _WHOLE = 0.15, 0.06  # Pixels.
_WORTH_A_FIT, _CLEAR = 12, 12  # Falls in chi-squared. The second is for each value that is fitted.
_WIDESPREAD = 3  # Standard errors of such a fall, from its scatter over the patches.
_BETTER = 1.04  # A rise in the agreement.
_LINEAR, _CUBIC = KERNELS.index(cv2.INTER_LINEAR), KERNELS.index(cv2.INTER_CUBIC)
_SHARED, _SMOOTH = 0.45, 0.2  # Correlations: of two changes, and of a change's neighbours.
_JUDGED_PATCHES, _TELLING_PATCHES = 16, 4
_HINT = 3  # Standard errors. A mask that shows this much is not condemned.
_SMOOTH_WIDTH, _SMOOTH_SHARES = 1.2, (0, 1, 5, 30, 200)  # Of what a fit leaves: in pixels, and over the white part.


class Changes:
    """These are the differences of a few snapshots from their mean, in the part of the picture that changes most."""

    def __init__(self, capture: Capture) -> None:
        masks, numbers = capture.camera.masks, capture.sample(_SNAPSHOTS)
        self._step = 2 if capture.camera.bayer else 1
        images, kept = [], np.ones(capture.raw.size, bool)
        for meas, mask, _ in map(capture.exposure, numbers):
            images.append(meas)
            kept &= mask.any(0)
        stack = as_floats(np.array(images) * kept)
        stack /= np.abs(stack).max() or 1
        self._window = _busiest_window(stack.var(0))
        stack, self._kept = stack[:, *self._window], kept[self._window]
        self._still, self._changes = stack.mean(0), stack - stack.mean(0)
        self._detail = as_floats([each - self._local_mean(each) for each in self._changes]) * self._kept
        # Each mask, with the snapshots that it coded.
        self._groups = (
            [(masks.of(0), slice(None))]
            if masks.is_fixed
            else [(masks.of(number), slice(n, n + 1)) for n, number in enumerate(numbers[:_MOST_MASKS])]
        )

    def whole_shift(self, turn: Callable[[Array], Array] = np.asarray) -> tuple[int, int] | None:
        """Return the shift at which the mask shows, once each pattern is given a `turn`, or None if it never does."""
        masks = [as_floats([turn(each)[self._window] for each in mask]) for mask, _ in self._groups]
        scores = self._scores(masks)
        rows, columns = (np.fft.fftfreq(side, 1 / side).round().astype(int) for side in scores.shape)
        least = np.where(np.maximum.outer(np.abs(rows), np.abs(columns)) <= _REACH, _SURE_IF_NEAR, _SURE)
        is_found = _stand_out(scores, least)
        if not is_found.any():  # A mask that lies between pixels matches each whole shift only weakly.
            is_found = _stand_out(self._scores([_spread_to_corners(each) for each in masks]), least)
            is_found = _spread_to_corners(is_found[None])[0] > 0
        if not is_found.any():
            return None
        row, column = np.unravel_index(np.where(is_found, scores, -np.inf).argmax(), scores.shape)
        is_unshifted = is_found[0, 0] and scores[0, 0] > _AS_GOOD * scores[row, column]
        return (0, 0) if is_unshifted else (int(rows[row]), int(columns[column]))

    def _scores(self, masks: list[Floats]) -> Array:
        """Return how far neighbours change as their patterns suggest at each shift, in standard errors."""
        spectra = np.zeros_like(self._seen[0][0])
        for mask, seen in zip(masks, self._seen, strict=True):
            for own, expected in zip(seen, self._neighbour_products(mask - mask.mean(0)), strict=True):
                spectra += own * scipy.fft.rfft2(expected - expected.mean()).conj()
        # Features of several pixels form a grid, whose lines in the spectrum would match at many shifts.
        sizes = np.abs(spectra)
        spectra /= np.maximum(sizes / (8 * np.median(sizes[:, ::3, ::3], (1, 2), keepdims=True) + 1e-30), 1)
        scores = scipy.fft.irfft2(spectra, self._still.shape).astype(float)
        return max(scores / (scores.std((1, 2), keepdims=True) + 1e-300), key=np.max)

    @cached_property
    def _seen(self) -> list[list[Array]]:
        """Return the spectra of the products of neighbours' changes, for each mask and direction, in two weightings."""
        detail = self._detail / (np.abs(self._detail).max() or 1)
        energy = cv2.blur(np.square(detail).mean(0), (7, 7))
        # The first evens out the picture, and the second favours a small part that changes while the rest is noise.
        weights = as_floats([1 / (energy + energy.mean() + 1e-12), energy])
        return [
            [scipy.fft.rfft2(each * weights) for each in self._neighbour_products(detail[own])]
            for _, own in self._groups
        ]

    def _neighbour_products(self, images: Floats) -> list[Floats]:
        gaps = self._step * np.array([(0, 1), (1, 0), (1, 1), (1, -1)])
        return [np.einsum("nhw,nhw->hw", images, np.roll(images, gap, (1, 2))) for gap in gaps]

    def look_foreign(self) -> bool:
        """Tell whether another mask has coded the changes: they are as fine as noise, but recur in other snapshots."""
        side, pairs = 12, len(self._changes) // 2
        rows, columns = self._busiest_patches(side, _JUDGED_PATCHES, 0)
        if pairs < 2 or len(rows) < _JUDGED_PATCHES:
            return False
        # Differences of separate pairs share no noise. A change of light, or a slight move, is taken out of them.
        steps = (self._changes[:pairs] - self._changes[pairs : 2 * pairs])[:, rows, columns]
        steps = steps.reshape(pairs, len(rows), -1).transpose(1, 2, 0)
        plain = np.array([np.ones_like(self._still), self._still, *self._slopes()])[:, rows, columns]
        rest = _left_by(plain.reshape(len(plain), len(rows), -1).transpose(1, 2, 0), steps)[0]
        rest = rest.reshape(len(rows), side, side, pairs)
        # A single spike, as of a cosmic ray, must not count.
        limit = 3 * np.median(np.abs(rest), (1, 2), keepdims=True) + 1e-4
        rest = rest.clip(-limit, limit)
        rest /= np.sqrt(np.square(rest).mean((1, 2), keepdims=True) + 1e-8)
        is_coded = np.zeros(len(rows), bool)
        for first, second in itertools.combinations(np.moveaxis(rest, -1, 0), 2):
            shared = (first * second).mean((1, 2))
            beside = (first[:, 1:] * second[:, :-1]).mean((1, 2)), (first[..., 1:] * second[..., :-1]).mean((1, 2))
            is_coded |= (np.abs(shared) > _SHARED) & (np.abs(beside).max(0) < _SMOOTH * np.abs(shared))
        masks = [as_floats(mask[:, *self._window]) for mask, _ in self._groups]
        return bool(is_coded.sum() >= _TELLING_PATCHES and self._scores(masks)[0, 0] < _HINT)

    def alignment(self, shift: tuple[int, int]) -> Alignment:
        """Return the whole `shift`, with any fraction of a pixel and any blur that clearly explain the changes."""
        best = Alignment(*shift)
        if len(self._groups[0][0]) > _MOST_FRAMES or not (misfit := self._misfit_near(shift)):
            return best

        def in_all(rest: Alignment) -> Alignment:
            rows, columns = (part * (abs(part) > _WHOLE) for part in (rest.rows, rest.columns))
            return replace(rest, rows=round(shift[0] + rows, 2), columns=round(shift[1] + columns, 2))

        # The fit is the more exact, but the scene can mislead it. So the agreement must rise too.
        before, agreement = misfit(Alignment()), abs(self._agreement(best))
        pattern = self._groups[0][0][0]
        is_sharp = bool(np.all((pattern == pattern.min()) | (pattern == pattern.max())))
        steps = np.vstack([np.eye(4)[: 2 if is_sharp else 4], -np.eye(4)[:2]])
        nudges = (_moved(each, _LINEAR) for each in _NUDGE * steps)
        is_worth_a_fit = any(
            (before - misfit(each)).sum() > _WORTH_A_FIT and self._agreement(in_all(each)) > agreement
            for each in nudges
        )
        if not is_worth_a_fit or self.whole_shift() is None:
            return best
        for kernel, free in [(_LINEAR, 2)] if is_sharp else [(_LINEAR, 2), (_CUBIC, 4)]:
            falls = before - misfit(rest := _fitted(misfit, kernel, free))
            is_clear = falls.sum() > max(_CLEAR * free, _WIDESPREAD * float(np.linalg.norm(falls)))
            if is_clear and (own := self._agreement(in_all(rest))) > _BETTER * agreement:
                best, agreement = in_all(rest), own
        return best

    def _agreement(self, alignment: Alignment) -> float:
        """Return how well the neighbours' changes follow their patterns' likeness. A smooth scene cannot raise it."""
        energy = cv2.blur(np.square(self._detail).mean(0), (7, 7))
        weights, product, norm = 1 / (energy + energy.mean() + 1e-30), 0.0, 1e-30
        for mask, own in self._groups:
            moved = alignment.move(as_floats(mask[:, *self._window]))
            pairs = zip(*map(self._neighbour_products, (self._changes[own], moved - moved.mean(0))), strict=True)
            for seen, expected in pairs:
                likeness = expected - np.average(expected, weights=weights * energy + 1e-30)
                product += float((weights * seen * likeness).sum())
                norm += float((weights * energy * likeness**2).sum())
        return product / norm**0.5

    def _misfit_near(self, shift: tuple[int, int]) -> Callable[[Alignment], Array] | None:
        """Return each busy patch's chi-squared as a function of a small move beyond `shift`, if any has room."""
        side = max(math.ceil((_PIXELS_PER_FRAME * len(self._groups[0][0])) ** 0.5), 8)
        rim = _MARGIN + max(map(abs, shift))
        rows, columns = self._busiest_patches(side, _FITTED_PIXELS // side**2, rim)
        if not (count := len(rows)):
            return None

        def of(images: Array) -> Array:
            return images[:, rows, columns].reshape(len(images), count, -1).transpose(1, 2, 0)

        shapes = of(np.array([np.ones_like(self._still), *self._slopes()]))
        shapes[..., 1:] -= shapes[..., 1:].mean(1, keepdims=True)
        shapes *= of(self._kept[None]) / (np.sqrt(np.square(shapes).mean(1, keepdims=True)) + 1e-12)
        # Only the patches' surroundings are moved, laid end to end as one narrow picture.
        span = np.arange(-_MARGIN, side * self._step + _MARGIN)
        around = rows[:, :1] - shift[0] + span[:, None], columns[..., :1] - shift[1] + span
        inner = slice(_MARGIN, -_MARGIN, self._step)
        parts = [
            (mask[:, *self._window][:, *around].reshape(len(mask), -1, len(span)), of(self._changes[own]))
            for mask, own in self._groups
        ]

        def terms(strip: Array, alignment: Alignment) -> Array:
            tiles = alignment.move(as_floats(strip)).reshape(len(strip), count, len(span), -1)
            patterns = tiles[..., inner, inner].reshape(len(strip), count, -1).transpose(1, 2, 0)
            return (patterns[..., None] * shapes[:, :, None]).reshape(count, side**2, -1)

        whitenings = [_whitening(terms(strip, Alignment()), changes, side) for strip, changes in parts]

        def misfit(alignment: Alignment) -> Array:
            total = np.zeros(count)
            for (strip, changes), whitening in zip(parts, whitenings, strict=True):
                values = whitening @ changes
                rest, freedom = _left_by(whitening @ terms(strip, alignment), values)
                variances = np.square(rest).mean(2).sum(1) / freedom
                floor = 1e-3 * np.square(values).mean((1, 2)) + 1e-12
                total += (side**2 - 3 * len(strip)) * np.log(variances + floor)
            return total

        return misfit

    def _busiest_patches(self, side: int, count: int, rim: int) -> tuple[Array, Array]:
        """Return the rows, (P, side, 1), and columns, (P, 1, side), of the patches of one colour that change most."""
        step, energy = self._step, np.square(self._detail).sum(0)
        starts = [
            (np.arange(rim, length - rim - (side + 1) * step + 2, side * step)[:, None] + np.arange(step)).ravel()
            for length in energy.shape
        ]
        tops, lefts = (each.reshape(-1, 1, 1) for each in np.meshgrid(*starts))
        rows, columns = tops + step * np.arange(side)[:, None], lefts + step * np.arange(side)
        chosen = np.argsort(-energy[rows, columns].sum((1, 2)))[:count]
        return rows[chosen], columns[chosen]

    def _local_mean(self, image: Floats) -> Floats:
        taps = np.zeros(4 * self._step + 1)
        taps[:: self._step] = 1 / 5
        return as_floats(cv2.sepFilter2D(image, -1, taps, taps))

    def _slopes(self) -> list[Floats]:
        smooth, slope = np.zeros((2, 2 * self._step + 1))
        smooth[:: self._step], slope[:: self._step] = (1, 2, 1), (-1, 0, 1)
        return [as_floats(cv2.sepFilter2D(self._still, -1, *taps)) for taps in ((smooth, slope), (slope, smooth))]


def _stand_out(scores: Array, least: Array) -> Array:
    """Mark the scores over `least`. Where few pixels change, chance reaches further, so a shift must also lead."""
    top = np.unravel_index(scores.argmax(), scores.shape)
    others = np.roll(scores, (2 - top[0], 2 - top[1]), (0, 1))
    others[:5, :5] = 0
    is_found = scores > np.maximum(least, _LEAD * others.max())
    is_found[0, 0] = scores[0, 0] > least[0, 0]
    return is_found


def _moved(values: Array, kernel: int) -> Alignment:
    return replace(Alignment(*values.tolist()), kernel=kernel)


def _fitted(misfit: Callable[[Alignment], Array], kernel: int, free: int) -> Alignment:
    """Return the alignment of least misfit, whose `free` values are the shift, and then the sharpening."""
    from scipy.optimize import minimize  # Loading it takes longer than a short trace.

    found = minimize(
        lambda values: misfit(_moved(values, kernel)).sum(),
        np.zeros(free),
        method="Nelder-Mead",
        bounds=[(-1, 1), (-1, 1), (-0.33, 0.6), (-0.33, 0.6)][:free],
        options={"initial_simplex": 0.25 * np.eye(free + 1, free), "xatol": 0.02, "fatol": 2, "maxfev": 100},
    )
    return _moved(found.x.round(2), kernel)


def _busiest_window(variance: Floats) -> tuple[slice, slice]:
    """Return the index of the window that holds the most variance. It starts on a whole Bayer cell."""
    height, width = (min(side, _WINDOW) for side in variance.shape)
    sums = cv2.integral(variance, sdepth=cv2.CV_64F)
    totals = sums[height:, width:] - sums[:-height, width:] - sums[height:, :-width] + sums[:-height, :-width]
    top, left = (2 * int(each) for each in np.unravel_index(totals[::2, ::2].argmax(), totals[::2, ::2].shape))
    return slice(top, top + height), slice(left, left + width)


def _spread_to_corners(images: Array) -> Floats:
    """Move images, (N, H, W), half a pixel down and right, wrapping round."""
    rows = as_floats(images) + np.roll(images, 1, 1)
    return as_floats((rows + np.roll(rows, 1, 2)) / 4)


def _whitening(terms: Array, values: Array, side: int) -> Array:
    """Return a matrix for each square patch that makes white what the terms leave of its values.

    Without it, a blurred mask would always seem better, since it can also fit what is smooth.
    """
    line = np.exp(-np.square(np.subtract.outer(np.arange(side), np.arange(side))) / (2 * _SMOOTH_WIDTH**2))
    strengths, waves = np.linalg.eigh(np.kron(line, line))
    scales = (1 + np.outer(_SMOOTH_SHARES, strengths.clip(0))) ** -0.5
    terms, values, losses = waves.T @ terms, waves.T @ values, []
    for scale in scales:
        rest, freedom = _left_by(scale[:, None] * terms, scale[:, None] * values)
        losses.append(np.log(np.square(rest).sum((1, 2)) / freedom + 1e-30) - 2 * np.log(scale).mean())
    return scales[np.argmin(losses, 0), :, None] * waves.T


def _left_by(terms: Array, values: Array) -> tuple[Array, Array]:
    """Return each patch's least-squares residuals and degrees of freedom. Both arguments are (patches, pixels, any)."""
    terms = terms.astype(float)
    gram = terms.swapaxes(1, 2) @ terms
    ridge = 1e-5 * gram.diagonal(0, 1, 2) + 1e-12
    inverse = np.linalg.inv(gram + ridge[..., None] * np.eye(gram.shape[1]))
    rest = values - terms @ (inverse @ (terms.swapaxes(1, 2) @ values))
    return rest, terms.shape[1] - (inverse * gram).sum((1, 2))
