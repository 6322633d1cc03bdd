"""Moving a mask onto its measurement, to a fraction of a pixel."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from scitool.calibration.mask_fit import centre, local_mean, relative_detail
from scitool.camera.capture import Capture
from scitool.core.arrays import Array, Floats, as_floats

_CROP = 384
_SNAPSHOTS = 3
_ROUNDS = 6
_LOBES = 6
_WHOLE = 0.06  # Nearer than this to a whole pixel, interpolating would cost more than it mends.
_NUDGE = 0.02


@dataclass(frozen=True)
class Alignment:
    """Rows down and columns right. Sharpening undoes the blur of a mask that was sampled between pixels."""

    rows: float
    columns: float
    sharpen_rows: float = 0.0
    sharpen_columns: float = 0.0

    def move(self, image: Floats) -> Floats:
        """Zero where nothing is known."""
        whole = round(self.rows), round(self.columns)
        vertical = _taps(self.rows - whole[0], self.sharpen_rows)
        horizontal = _taps(self.columns - whole[1], self.sharpen_columns)
        filtered = cv2.sepFilter2D(image, -1, horizontal, vertical)
        steps = np.array([[1.0, 0, whole[1]], [0, 1, whole[0]]])
        return as_floats(cv2.warpAffine(filtered, steps, image.shape[::-1], flags=cv2.INTER_NEAREST))


def _taps(fraction: float, sharpen: float) -> Array:
    if not (fraction or sharpen):
        return np.ones(1)
    offsets = np.arange(-_LOBES, _LOBES + 1) + fraction
    lanczos = np.sinc(offsets) * np.sinc(offsets / (_LOBES + 1))
    return np.convolve(lanczos / lanczos.sum(), [-sharpen, 1 + 2 * sharpen, -sharpen])


def align(capture: Capture, whole_shift: tuple[int, int]) -> tuple[Capture, Alignment]:
    """Refine the shift that `check_fit` found, and apply it."""
    rows, columns, _, _ = _refine(capture, np.array([*whole_shift, 0.0, 0.0]), [0, 1])
    found = np.array([round(rows), round(columns), 0.0, 0.0])
    between = [axis for axis, shift in enumerate((rows, columns)) if abs(shift - round(shift)) > _WHOLE]
    if between:
        found[between] = np.array([rows, columns])[between]
        found = _refine(capture, found, between + [axis + 2 for axis in between])
    alignment = Alignment(*(round(float(value), 3) for value in found))
    masks = capture.camera.masks
    moved = masks.with_patterns(np.stack([alignment.move(pattern) for pattern in masks.patterns]).clip(0))
    return replace(capture, camera=replace(capture.camera, masks=moved)), alignment


def _refine(capture: Capture, values: Array, free: list[int]) -> Array:
    """Gauss-Newton on the relative detail. Texture and motion leave more unexplained, and so count for less."""
    camera, crop = capture.camera, centre(capture.raw.size, _CROP)
    views = []
    for snapshot in capture.sample(_SNAPSHOTS):
        meas, mask, _ = capture.exposure(snapshot)
        meas, light = meas[crop] / (np.abs(meas).max() or 1), camera.masks.of(snapshot)[:, *crop].sum(0)
        known = as_floats(mask[:, *crop].any(0) | (light == 0)) * Alignment(*values[:2].round()).move(
            np.ones_like(light)
        )
        trusted = cv2.erode(known, np.ones((5, 5)), borderValue=(0,))
        mean = local_mean(meas, camera)
        views.append((meas - mean, mean, light, trusted))

    start = values
    for _ in range(_ROUNDS):
        normal, target = np.zeros((len(free) + 1,) * 2), np.zeros(len(free) + 1)
        for detail, mean, light, trusted in views:
            trials = [values, *(values + _NUDGE * np.eye(4)[each] for each in free)]
            here, *nudged = (mean * relative_detail(Alignment(*trial).move(light), camera) for trial in trials)
            misfit = cv2.blur(np.square(detail - here), (9, 9))
            weights = (trusted / (misfit + 0.05 * np.median(misfit) + 1e-12)).ravel()
            # The first term is the contrast, which stray light lowers on a real rig.
            terms = np.array([here, *((each - here) / _NUDGE for each in nudged)], np.float64).reshape(len(target), -1)
            normal += (terms * weights) @ terms.T
            target += (terms * weights) @ detail.ravel()
        contrast, *steps = np.linalg.lstsq(normal, target, rcond=None)[0]
        values = values.copy()
        values[free] += np.clip(np.array(steps) / max(contrast, 0.1), -0.4, 0.4)
        values = np.clip(values, [*(start[:2] - 1), -0.1, -0.1], [*(start[:2] + 1), 0.6, 0.6])
    return values
