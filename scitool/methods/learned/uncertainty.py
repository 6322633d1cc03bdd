"""Turning the spread among mirrored solves into a standard deviation, scaled on the snapshot itself.

The spread tells where the errors are, but not their size: all four solves lose the same faint texture. So the snapshot
is solved once more with some pixels hidden. If the frames predict those pixels worse than the spread and the noise
allow, the uncertainty is raised to match.
"""

from dataclasses import replace

import cv2
import numpy as np

from scitool.camera import bayer
from scitool.camera.forward import expose, left_out_pixels
from scitool.core.arrays import Array, Floats, as_floats
from scitool.methods.method import Snapshot

_WINDOW = 2.5  # In pixels. Four values are too few for a pixel's own spread.
_HIDDEN_PIXELS, _HIDDEN_SHARES = 300, (0.05, 0.15)
_MEDIAN_SQUARE, _CLIP, _CLIPPED_MEAN = 0.455, 2.25, 0.778  # Of a standard normal variable's square.
# A ratio is the hidden pixels' squared error over its predicted variance. Right error bars give less than 1, because
# the errors have long tails. The noise's estimate errs too, so where noise is most of it, a ratio counts only so far.
_USUAL_RATIO, _MOST_RAISE_BY_NOISE, _NOISE_DOUBT = 0.5, 1.25, 3
# From this ratio on, part of what passes for noise is texture that was lost, up to so many times the first guess.
_RATIO_WITH_TEXTURE, _MOST_TEXTURE = 0.9, 3
_DEMOSAIC_SHARE = 0.2  # Of a colour's finest detail, that is error where the sensor did not sample that colour.
_LEAST = 1e-5  # Of white. Rounding alone leaves this much.


def hidden_pixels(snapshot: Snapshot) -> Array:
    """Mark the pixels that are hidden from the fifth solve."""
    return left_out_pixels(snapshot.meas.shape, float(np.clip(_HIDDEN_PIXELS / snapshot.meas.size, *_HIDDEN_SHARES)))


def with_pixels_hidden(snapshot: Snapshot) -> Snapshot:
    """Return the snapshot as it would be if those pixels were dead."""
    shown = ~hidden_pixels(snapshot)
    return replace(snapshot, meas=snapshot.meas * shown, mask=snapshot.mask * shown)


def smoothed(variance: Array) -> Floats:
    """Average each frame's variances over a few pixels."""
    return as_floats([cv2.GaussianBlur(frame, (0, 0), _WINDOW) for frame in variance]).clip(0)


def deviation(snapshot: Snapshot, frames: Floats, variance: Floats, blind_frames: Floats) -> Floats:
    """Return the standard deviation of each value of `frames`.

    `variance` is a first guess at their squared errors, and `blind_frames` were solved with some pixels hidden.
    """

    def on_sensor(values: Floats) -> Floats:
        return bayer.to_mosaic(values, snapshot.bayer) if snapshot.bayer else values

    mask, noise = snapshot.mask, snapshot.variance_map()
    scored = hidden_pixels(snapshot) & mask.any(0)
    squares = np.square(snapshot.meas - expose(on_sensor(blind_frames), mask))[scored]
    expected = expose(on_sensor(variance), mask * mask)[scored] + _LEAST**2
    ratio, beyond_noise = (_robust_mean(squares / (expected + each * noise[scored])) for each in (1, _NOISE_DOUBT))
    factor = max(min(ratio / _USUAL_RATIO, _MOST_RAISE_BY_NOISE), beyond_noise, 1)
    in_a_frame = smoothed(noise[None]) / (len(mask) / 2)  # The mask's mean square is 1/2.
    texture = max(ratio - _RATIO_WITH_TEXTURE, 0) * in_a_frame
    total = factor * variance + np.minimum(texture[..., None] if snapshot.bayer else texture, _MOST_TEXTURE * variance)
    if snapshot.bayer:
        total += _demosaic_variance(frames, snapshot.bayer)
    return as_floats(np.sqrt(total + _LEAST**2))


def _robust_mean(squares: Array) -> float:
    """Return the variance that fits the bulk of some squared errors (Huber's scale), or 0 if there are none."""
    scale = float(np.median(squares)) / _MEDIAN_SQUARE if squares.size else 0.0
    for _ in range(5 if scale else 0):
        scale = float(np.minimum(squares, _CLIP * scale).mean()) / _CLIPPED_MEAN
    return scale


def _demosaic_variance(frames: Floats, order: str) -> Floats:
    """Return the error of interpolating the colours that a pixel did not see, which no mirror image changes."""
    detail = [np.square(frame - cv2.GaussianBlur(frame, (3, 3), 0)) for frame in frames]
    is_sampled = bayer.to_mosaic(np.broadcast_to(np.arange(3), frames.shape[1:]), order)[..., None] == np.arange(3)
    return as_floats(_DEMOSAIC_SHARE * smoothed(np.array(detail)) * ~is_sampled)
