"""Quick readings of one snapshot, to align and focus by."""

from dataclasses import dataclass

import cv2
import numpy as np

from scitool.calibration import faults
from scitool.calibration.alignment import Alignment
from scitool.calibration.faults import Fault, Faults
from scitool.calibration.mask_fit import check_fit, local_mean, relative_detail
from scitool.calibration.matching import match_tiles
from scitool.calibration.sample import Sample, tile_grid
from scitool.calibration.self_calibration import MIN_SIDE
from scitool.camera.bayer import to_gray
from scitool.camera.capture import Capture
from scitool.core.arrays import Floats, as_floats


@dataclass(frozen=True)
class MaskReading:
    """A reading tells where the mask is, and what share of its contrast shows there: 1 in focus, and 0 if foreign."""

    fit: float | None
    alignment: Alignment | None


def read_mask(capture: Capture) -> MaskReading:
    """Find the mask in a capture of one snapshot, and measure how well it fits."""
    if min(capture.raw.size) < MIN_SIDE:
        return MaskReading(None, None)
    sample = Sample(capture, [0], tile_grid(capture.raw.size, 3))
    alignment, sureness = match_tiles(sample, Alignment(*check_fit(capture).shift))
    if sureness:
        start = Faults(alignment, np.ones(capture.camera.masks.frames))
        alignment = faults.fit(sample, start, {Fault.GEOMETRY}, rounds=2).alignment
    (view,) = sample.views(alignment)
    mean = local_mean(view.meas, capture.camera)
    expected = mean * relative_detail(view.mask.sum(0), capture.camera) * view.kept
    energy = float(np.square(expected).sum())
    fit = float(((view.meas - mean) * expected).sum()) / energy if energy > 1e-6 else None
    return MaskReading(fit, alignment if sureness else None)


def sharpness(frames: Floats) -> float:
    """Return the root mean square step between neighbours in the frames' mean, as a percentage of its brightness."""
    mean = as_floats(frames.mean(0))
    image = to_gray(mean) if mean.ndim == 3 else mean
    steps = cv2.norm(image[1:], image[:-1]) + cv2.norm(image[:, 1:], image[:, :-1])
    return 50 * steps / (cv2.norm(image) or 1)
