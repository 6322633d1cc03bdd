"""Each region's displacement in every frame, straight from the measurement.

A sample of the snapshots gives each region's still picture (`template`), and every snapshot is then fitted to that
(`fit`). The picture's own errors are independent of the mask, so they add to the standard errors and shrink nothing.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from scitool.analysis.motion.checks import Rigidity, leak_variances, without_leak
from scitool.analysis.motion.fit import Fit, Matcher, correction, least_pixels
from scitool.analysis.motion.template import Predictor, Template, sharpened, visible_directions
from scitool.analysis.motion.window import Patch, Window
from scitool.camera.capture import Camera
from scitool.camera.regions import Region
from scitool.core.arrays import Array, Floats, as_floats

Exposures = Iterable[tuple[Floats, Floats]]  # Each is a snapshot's measurement and mask.

_ROUNDS, _SETTLED = 16, 0.03  # The template is done when the steps' root mean square is below this, in pixels.
_UNSETTLED = 0.3  # Pixels. A frame whose last step was longer is not followed.
_ALONG_AXIS = np.sin(np.radians(10))  # An edge this near to an axis counts as lying along it.
_FAR, _MATCHED = 1.5, 0.5  # A frame that is this many pixels away must match this share of the template's contrast.
_FOUND = 0.7  # The share that most of a snapshot must match, to add to the template.
_UNEXPLAINED = 0.15  # A further share of the picture that a fit may leave.
_LEAST_SIDE = 8


@dataclass(frozen=True)
class Motion:
    """The regions' shifts in every frame, in pixels from their mean places. What cannot be known is NaN."""

    shifts: Floats  # (N*B, regions, 2): x, then y.
    errors: Floats  # Their standard deviations.
    is_solvable: Array  # For each region: it has enough pixels with unlike patterns.
    directions: list[Array]  # For each region, those in which motion shows: 0, 1 or 2 unit rows of (x, y).
    is_deforming: Array  # For each region: it changes in ways that one shift and one brightness do not explain.

    @staticmethod
    def axes_shown(directions: Array) -> Array:
        """Tell whether x and y are given for a region that shows motion in these directions."""
        return np.abs(directions).max(0) > _ALONG_AXIS


def trace_motion(
    camera: Camera, regions: list[Region], sample: Exposures, exposures: Exposures, has_one_mask: bool
) -> Motion:
    """Learn the regions' pictures from a `sample` of a capture's snapshots, and follow them through `exposures`."""
    windows = [Window(each, camera.masks.size, 2 if camera.bayer else 1) for each in regions]
    cut = [[each.patch(meas, mask) for each in windows] for meas, mask in sample]
    trackers = [_Tracker(each, list(patches)) for each, *patches in zip(windows, *cut, strict=True)]
    found = [np.stack([each.follow(meas, mask) for each in trackers], 2) for meas, mask in exposures]
    shifts, variances = np.concatenate(found, 1)
    if has_one_mask:
        for number, tracker in enumerate(trackers):
            own = np.s_[:, number]
            shifts[own], variances[own] = without_leak(shifts[own], variances[own], tracker.leak)
    shifts -= np.nansum(shifts, 0) / np.maximum(np.isfinite(shifts).sum(0), 1)
    return Motion(
        as_floats(shifts),
        as_floats(np.sqrt(variances)),
        np.array([each.is_solvable for each in trackers]),
        [each.directions for each in trackers],
        np.array([each.is_deforming for each in trackers]),
    )


class _Tracker:
    """A tracker learns one region's template from a sample of the snapshots, and then follows the region in any."""

    def __init__(self, window: Window, sample: list[Patch]) -> None:
        self._window, self._matcher = window, None
        self._unit = max(float(np.abs(each.meas).max()) for each in sample) or 1.0  # So that squares fit float32.
        self.directions, self.is_deforming = np.zeros((0, 2)), False
        inside, frames = window.inside, len(sample[0].mask)
        self.leak = np.zeros((frames, 2))  # The variance of the error that all snapshots share.
        self._hidden_leak = np.zeros((frames, 2))  # The part of it that does not show in the residuals.
        self.is_solvable = min(inside.shape[:2]) >= _LEAST_SIDE and inside[2:-2, 2:-2].sum() >= least_pixels(frames)
        if self.is_solvable:
            sample = [self._scaled(each) for each in sample]
            self.directions, clearest = visible_directions(sample, inside)
            if len(self.directions):
                self._matcher = self._learn(sample, sample[clearest])

    def follow(self, meas: Floats, mask: Floats) -> Array:
        """Return the shifts in one snapshot, and their variances: (2, B, 2)."""
        if not self._matcher:
            return np.full((2, len(mask), 2), np.nan)
        fit = self._matcher.follow(self._scaled(self._window.patch(meas, mask)))
        is_false = (np.hypot(*fit.shifts.T) > _FAR) & ((self._match(fit) < _MATCHED) | self._misfits(fit))
        is_followed = fit.is_seen & ~is_false & (fit.is_settled | (fit.steps < _UNSETTLED))
        is_known, cell = np.outer(is_followed, Motion.axes_shown(self.directions)), self._window.cell
        return np.where(is_known, [cell * fit.shifts, cell**2 * fit.variances(fit.pulls()) + self._hidden_leak], np.nan)

    def _match(self, fit: Fit) -> Array:
        """Return the share of the template's contrast that each frame shows, allowing for dimmer light."""
        return fit.gains / np.clip(fit.levels / self._level, 0.2, 1)

    def _misfits(self, fit: Fit) -> bool:
        """Tell whether a fit leaves much more of the picture unexplained than the sample's best fit does."""
        return fit.unexplained > self._least_unexplained + _UNEXPLAINED

    def _scaled(self, patch: Patch) -> Patch:
        return Patch(patch.meas / np.float32(self._unit), patch.mask)

    def _learn(self, sample: list[Patch], first: Patch) -> Matcher | None:
        """Fit the sample to the template, and the template to the sample, in turn. It starts from one snapshot."""
        inside, picture = self._window.inside, first.time_average
        predict, shifts = Predictor(first, inside), np.zeros((len(sample), len(first.mask), 2))
        self._level = float(np.average(picture, weights=inside)) or 1e-30
        small = np.zeros((0, 2))  # The shifts that were fitted from rest, and so are blurred into the picture.
        for round_number in range(_ROUNDS):
            picture = picture - np.float32(np.average(picture, weights=inside))
            template = Template(sharpened(picture, small), predict(picture), self.directions, inside)
            matcher = Matcher(template)
            fits = [matcher.step_or_jump(patch, own) for patch, own in zip(sample, shifts, strict=True)]
            self._least_unexplained = min(each.unexplained for each in fits)
            before, shifts = shifts, np.array([each.shifts for each in fits])
            if round_number and np.sqrt(np.mean(np.square(shifts - before))) < _SETTLED:
                break
            # A snapshot that has not been found would leave a ghost in the template, and then match that.
            found = [
                correction(fit, patch)
                for fit, patch in zip(fits, sample, strict=True)
                if patch is first or (np.median(self._match(fit)) > _FOUND and not self._misfits(fit))
            ]
            is_small = np.array([not each.design.shifts.any() and each.is_settled.all() for each in fits])
            small = shifts[is_small].reshape(-1, 2)
            total, weight = np.sum(found, 0)
            picture = template.predicted + total / (weight + 0.02 * weight.mean() + 1e-12)
        self.is_solvable = any(each.design.is_solvable for each in fits)
        rigidity = Rigidity.of(fits)
        self.is_deforming, shown = rigidity.is_deforming, self._window.cell**2 * leak_variances(fits)
        self.leak = shown / (1 - predict.absorbed) ** 2
        self._hidden_leak = self.leak - shown
        return None if rigidity.is_lost else matcher
