"""The fit of one snapshot to a template s that moves: y = sum_b M_b (offset_b + gain_b s(p - d_b)).

Near a guess of the shifts d, that is linear in the offsets, the gains, and each gain times the rest of its shift.
Gauss-Newton steps repeat the linear fit, as Lucas and Kanade (1981) do for two pictures.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from scitool.analysis.motion.template import Template
from scitool.analysis.motion.window import Patch, blurred, filtered, moved, moved_whole
from scitool.core.arrays import Array, Floats, as_floats

_SPARE = 3  # A region needs this many pixels for each unknown.
_RIM = 3  # Pixels at a template's rim, where its gradient is not known.
_SLOPE = np.array([-3, 32, -168, 672, 0, -672, 168, -32, 3]) / 840  # How a picture changes as it moves.
_SMOOTH_SLOPE, _SMOOTH = np.array([1, 0, -1]) / 2, np.array([1, 4, 1]) / 6
_ONE, _BOX = np.ones(1), np.ones(3)
_LONGEST_STEP, _SETTLED, _STEPS = 1.0, 0.15, 6  # The first two are in pixels.
_LINEAR = 0.5  # Pixels. Within this of rest, one step is enough.
_NEAR = 0.8  # Pixels. A longer step may be heading for the wrong place.
_DIM = 0.6  # A frame that matches less of the template's contrast may be somewhere else.
_SURE = 4  # Standard errors of a gain, from which a frame shows the template at all.
_SINGULAR = 1e6  # A condition number.
_SEARCH_SIGMA, _FARTHEST = 4.0, 32  # Pixels.


def least_pixels(frames: int) -> int:
    """Return how many usable pixels a region needs for its motion, for this many frames in a snapshot."""
    return _SPARE * 4 * frames


def covered(template: Floats, shifts: Array, rim: int) -> Array:
    """Mark the pixels that lie at least `rim` pixels inside the template after each of the shifts."""
    (left, top), (right, bottom) = np.round(shifts).max(0).clip(0) + rim, np.round(-shifts).max(0).clip(0) + rim
    is_covered, (height, width, _) = np.zeros(template.shape, bool), template.shape
    is_covered[int(top) : max(height - int(bottom), 0), int(left) : max(width - int(right), 0)] = True
    return is_covered


class Design:
    """A design is the least-squares problem near one guess of the shifts, solved as far as it can be without y."""

    def __init__(self, template: Template, patch: Patch, shifts: Array) -> None:
        self.directions, self.shifts, self.mask = template.directions, shifts, patch.mask
        self.pictures = moved(template.predicted, shifts) if shifts.any() else template.predicted[None]
        self.weights = template.inside * patch.weights * covered(patch.meas, shifts, _RIM)
        self.count = int(np.count_nonzero(self.weights))
        # A single step from rest is as right as its slopes, so those come from the sharp picture.
        sloped = self.pictures if shifts.any() else template.sharp[None]
        self.terms = (self._parts(sloped, _SLOPE, _ONE) * patch.mask).reshape(-1, patch.meas.size)
        # The residuals are tested against smoother slopes (instrumental variables), which suffer less from aliasing.
        parts = self._parts(self.pictures, _SMOOTH_SLOPE, _SMOOTH)
        tests = parts * patch.mask
        if shifts.any():  # The blur of all frames together is left out, since too smooth a template would fake it.
            tests -= (parts - parts.mean(1, keepdims=True)) * patch.mask.mean((1, 2, 3), keepdims=True)
        tests *= self.weights
        self.tests = tests.reshape(self.terms.shape)
        gram = (self.tests @ self.terms.T).astype(float)
        sizes = np.sqrt(np.abs(np.outer(gram.diagonal(), gram.diagonal()))) + 1e-300
        self.is_solvable = self.count >= least_pixels(len(shifts)) and np.linalg.cond(gram / sizes) < _SINGULAR
        self.inverse = np.linalg.inv(gram / sizes) / sizes if self.is_solvable else np.zeros_like(gram)

    def _parts(self, sloped: Floats, along: Array, across: Array) -> Floats:
        slopes = np.stack([filtered(sloped, along, across), filtered(sloped, across, along)])
        slopes = np.tensordot(as_floats(self.directions), slopes, 1) if len(self.directions) == 1 else slopes
        return np.stack([np.ones_like(self.pictures), self.pictures, *slopes])

    @cached_property
    def shares(self) -> Floats:
        """Return each pixel's share in each frame's x and y, times that frame's gain: (2, B, H, W, C)."""
        rows = self.inverse[2 * len(self.shifts) :].reshape(len(self.directions), -1)
        return (as_floats(self.directions.T @ rows).reshape(-1, len(self.terms)) @ self.tests).reshape(
            2, *self.mask.shape
        )


@dataclass(frozen=True)
class Fit:
    """A fit is the answer of one linear step."""

    design: Design
    shifts: Array  # (B, 2)
    levels: Array  # The offsets, which are the frames' mean brightnesses.
    gains: Array
    is_seen: Array  # Whether each frame shows the template.
    steps: Array  # How far each frame's shift moved from the guess, in pixels.
    residuals: Floats
    misfit: float  # Their weighted mean square.

    @classmethod
    def of(cls, design: Design, meas: Floats) -> "Fit":
        """Fit a measurement."""
        frames = len(design.shifts)
        unknowns = design.inverse @ (design.tests @ meas.ravel())
        residuals = meas - (as_floats(unknowns) @ design.terms).reshape(meas.shape)
        misfit = float(np.sum(design.weights * residuals**2)) / design.count if design.is_solvable else np.inf
        gains, products = unknowns[frames : 2 * frames], unknowns[2 * frames :].reshape(-1, frames)
        is_seen = np.zeros(frames, bool)
        if design.is_solvable:
            is_seen = gains > _SURE * np.sqrt(misfit * np.abs(design.inverse.diagonal()[frames : 2 * frames])) + 1e-3
        steps = (products / np.where(is_seen, gains, np.inf)).T @ design.directions
        lengths = np.hypot(*steps.T)
        shifts = design.shifts + steps / np.maximum(lengths / _LONGEST_STEP, 1)[:, None]
        return cls(design, shifts, unknowns[:frames], gains, is_seen, lengths, residuals, misfit)

    @property
    def is_doubtful(self) -> Array:
        """Tell for each frame whether it may be too far from the guess for linear steps to find it."""
        return (self.steps > _NEAR) | (self.gains < _DIM)

    @cached_property
    def unexplained(self) -> float:
        """Return the share of the picture's contrast that is left in the residuals."""
        design = self.design
        picture = as_floats(self.gains) @ design.terms[len(self.gains) : 2 * len(self.gains)]
        explained = float(design.weights.ravel() @ picture**2) / max(design.count, 1)
        return self.misfit / (self.misfit + explained + 1e-30) if design.is_solvable else 1.0

    @property
    def is_settled(self) -> Array:
        """Tell for each frame whether its step was short enough for the linear model."""
        return self.steps < (_SETTLED if self.design.shifts.any() else _LINEAR)

    def pulls(self) -> Floats:
        """Return how far each pixel's residual pulls each frame's x and y: (2, B, H, W, C)."""
        pulls = self.design.shares * self.residuals
        pulls /= as_floats(np.where(self.is_seen, self.gains, np.inf))[:, None, None, None]
        return pulls

    def variances(self, pulls: Floats) -> Array:
        """Return the variances, (B, 2), that pulls give the shifts (White, 1980). Neighbours may err alike."""
        nearby, count = filtered(pulls, _BOX, _BOX), self.design.count
        alone, together = (
            np.einsum("abp,abp->ba", *2 * [each.reshape(*each.shape[:2], -1)]) for each in (pulls, nearby)
        )
        return np.maximum(alone, together / 9) * count / max(count - 2 * len(self.design.terms), 1)


class Matcher:
    """A matcher fits snapshots to one template."""

    def __init__(self, template: Template) -> None:
        self._template = template
        self._at_rest: Design | None = None

    def step(self, patch: Patch, shifts: Array) -> Fit:
        """Take one step from these shifts."""
        design = None if shifts.any() else self._at_rest
        if not design or not np.array_equal(design.mask, patch.mask):
            design = Design(self._template, patch, shifts)
        self._at_rest = self._at_rest if shifts.any() else design
        return Fit.of(design, patch.meas)

    def step_or_jump(self, patch: Patch, shifts: Array) -> Fit:
        """Take one step from these shifts, or from where a search finds the frames, if that fits better."""
        fit = self.step(patch, shifts * (np.hypot(*shifts.T).max() >= _LINEAR))
        if not fit.is_doubtful.any():
            return fit
        is_kept = ~fit.is_doubtful & (fit.is_doubtful.mean() < 0.5)
        jump = self.step(patch, np.where(is_kept[:, None], fit.shifts, self._search(patch)))
        return min(fit, jump, key=lambda each: each.misfit)

    def follow(self, patch: Patch) -> Fit:
        """Step from rest until the shifts settle."""
        fit = self.step_or_jump(patch, np.zeros((len(patch.mask), 2)))
        for _ in range(_STEPS):
            if fit.is_settled.all():
                break
            fit = self.step(patch, fit.shifts)
        return fit

    def _search(self, patch: Patch) -> Array:
        """Return the whole-pixel shift at which the template best matches a rough, noisy picture of each frame."""
        height, width, _ = patch.meas.shape
        down, across = (min(side // 3, _FARTHEST) for side in (height, width))
        template = self._template
        detail = template.predicted - blurred(template.predicted, _SEARCH_SIGMA)
        padded = np.pad(detail, ((down, down), (across, across), (0, 0)))
        average = blurred(patch.meas, 1) / (blurred(patch.light, 1) + 1e-12)
        speckle = (patch.meas - patch.light * average) * (patch.light > 0)
        average -= blurred(average, _SEARCH_SIGMA)
        rows, columns = np.mgrid[down : -down - 1 : -1, across : -across - 1 : -1]
        nearness = 1 - 0.01 * np.hypot(rows, columns)  # A repeating pattern matches in many places.
        shifts = []
        for pattern in patch.mask:
            frame = average + (pattern - pattern.mean()) * speckle / (pattern.var() + 1e-12)
            best = (cv2.matchTemplate(padded, frame * template.inside, cv2.TM_CCORR) * nearness).argmax()
            shifts.append((columns.flat[best], rows.flat[best]))
        return np.array(shifts) @ template.directions.T @ template.directions


def correction(fit: Fit, patch: Patch) -> Floats:
    """Return what a fit's residuals say of the template: their weighted sum at each pixel, and its weight."""
    weights = patch.weights * covered(patch.meas, fit.design.shifts, 0)
    both = np.stack([weights * fit.residuals, weights * np.tensordot(as_floats(fit.gains), patch.mask, 1)], 2)
    places, total = np.round(fit.shifts), np.zeros_like(both)
    for place in np.unique(places[fit.is_seen], axis=0):
        gains = as_floats(fit.gains * fit.is_seen * (places == place).all(1))
        total += moved_whole(both * np.tensordot(gains, patch.mask, 1)[:, :, None], -place)
    return np.moveaxis(total, 2, 0)
