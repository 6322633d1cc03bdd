"""The metrics of Eigen, Puhrsch and Fergus (2014), under the NYU and KITTI protocols."""

from dataclasses import dataclass

import numpy as np

from scitool.analysis.scores import Metrics
from scitool.core.arrays import Array

MIN_DEPTH = 0.001


@dataclass(frozen=True)
class Protocol:
    """A dataset's rules for scoring depth: its units, its range, and the part of the picture that counts."""

    png_units_per_metre: float
    max_depth: float
    crop: tuple[float, float, float, float]  # Top, bottom, left and right, as shares of the sides.
    focal_per_width: float

    def valid(self, truth: Array) -> Array:
        """Mark the pixels that are scored: those inside the crop whose true depth is in range."""
        top, bottom, left, right = (int(share * truth.shape[n // 2] + 1e-9) for n, share in enumerate(self.crop))
        inside = np.zeros(truth.shape, bool)
        inside[top:bottom, left:right] = True
        return inside & (truth > MIN_DEPTH) & (truth < self.max_depth)


PROTOCOLS = {
    "nyu": Protocol(1000, 10, (45 / 480, 471 / 480, 41 / 640, 601 / 640), 518.86 / 640),
    "kitti": Protocol(256, 80, (0.40810811, 0.99189189, 0.03594771, 0.96405229), 721.54 / 1242),
}


def depth_metrics(prediction: Array, truth: Array, protocol: Protocol) -> Metrics | None:
    """Score a depth map against its truth, both in metres. Return None if the truth has no valid pixel."""
    valid = protocol.valid(truth)
    if not valid.any():
        return None
    p, t = prediction[valid].astype(np.float64).clip(MIN_DEPTH, protocol.max_depth), truth[valid].astype(np.float64)
    d, ratio = np.log(p / t), np.maximum(p / t, t / p)
    metrics = {
        "abs_rel": np.mean(np.abs(p - t) / t),
        "sq_rel": np.mean((p - t) ** 2 / t),
        "rmse": np.sqrt(np.mean((p - t) ** 2)),
        "rmse_log": np.sqrt(np.mean(d**2)),
        "log10": np.mean(np.abs(d)) / np.log(10),
        "silog": 100 * d.std(),
        **{f"delta{n}": np.mean(ratio < 1.25**n) for n in (1, 2, 3)},
    }
    return {name: float(value) for name, value in metrics.items()}


def aligned(prediction: Array, truth: Array, protocol: Protocol, is_disparity: bool) -> Array:
    """Return relative depth with the scale and offset that fit the truth best, in least squares.

    A map that came from disparity is fitted as one (Ranftl and others, 2022). The truth must have a valid pixel.
    """
    valid, power = protocol.valid(truth), -1 if is_disparity else 1
    values = np.maximum(prediction, MIN_DEPTH) ** power
    terms = np.stack([values[valid], np.ones(valid.sum())], 1)
    scale, offset = np.linalg.lstsq(terms, truth[valid] ** power, rcond=None)[0]
    return (scale * values + offset).clip(protocol.max_depth**-1 if is_disparity else MIN_DEPTH) ** power
