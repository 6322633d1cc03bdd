"""The motion in an example's true frames, which teaches a network's correctors far sooner than their error can."""

from itertools import pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scitool.core.arrays import Floats
from scitool.core.devices import constant, to_device
from scitool.kernels.layout import BLOCK
from scitool.methods.unrolled import tracks
from scitool.methods.unrolled.timeline import Timeline
from scitool.methods.unrolled.with_kernels.cpu_motion import TRACKER

_REFINEMENTS = 4
_LEAST_SIDE = 16  # OpenCV's flow refuses smaller pictures.
_USUAL_GAIN = 2.0
_PAIR_WEIGHTS = 1.0, 1.0, 0.4, 0.4, 0.2, 0.2  # A shift over three frames has three times the error.
_ALONG_EDGES = 0.03  # A shift along an edge counts this much of one across it.
_LEAST_ERROR = BLOCK**2 * 0.004**2


class TrueMotion(NamedTuple):
    """Each correspondence's true shift, and how much a wrong one would cost."""

    shifts: Tensor  # (runs, T, 6, 2, h, w)
    slopes: Tensor  # (3, runs, T, 6, h, w), the sums xx, xy and yy, which are lowered where no shift matches well
    unmatched: Tensor  # (runs,), the mean squared difference that even the true shifts leave in a block

    @classmethod
    @torch.no_grad()
    def of(cls, frames: Tensor, span: Tensor, timeline: Timeline) -> "TrueMotion":
        """Measure it in (N, B, H, W[, 3]), whose scenes have these spans. Colour is tracked by 2x2 cells."""
        frames = functional.avg_pool2d(frames.mean(-1), 2) if frames.ndim == 5 else frames
        runs, intervals = timeline.joined(frames), timeline.intervals()
        flow = torch.from_numpy(np.stack([_dense_flow(run) for run in runs.numpy()])).movedim(-1, 2)
        velocity = functional.avg_pool2d(flow.flatten(0, 1), BLOCK).unflatten(0, runs.shape[:2]).contiguous()
        found = tracks.settled(velocity.clamp(-tracks.MAX_SPEED, tracks.MAX_SPEED), intervals)
        gain = (_USUAL_GAIN / span).view(-1, 1, 1, 1, 1).expand(-1, 1, 1, *velocity.shape[3:]).contiguous()
        for _ in range(_REFINEMENTS):
            # These steps overshoot, as rough frames need, so only two thirds of each is taken.
            step = TRACKER.refine(found, frames, gain)
            velocity, shifts = (a.lerp(b, 1 / tracks.OVERSHOOT) for a, b in zip(found[:2], step[:2], strict=True))
            found = found._replace(velocity=velocity, shifts=shifts)
        xx, xy, yy, _, _, tt, _ = TRACKER.correspondences(found.shifts).block_sums(runs)
        texture, scale = xx + yy + _LEAST_ERROR, timeline.joined(span[:, None]).mean(1).square()
        slopes = torch.stack([xx + _ALONG_EDGES * texture, xy, yy + _ALONG_EDGES * texture]) * (xx + yy > 0)
        slopes *= texture / (texture + 2 * tt) / scale.view(-1, 1, 1, 1, 1)
        return cls(found.shifts, slopes, tt[:, :, :2].flatten(1).mean(1) / scale)

    def to(self, device: torch.device) -> "TrueMotion":
        """Return the same on a device."""
        return TrueMotion._make(to_device(each, device) for each in self)

    def loss(self, shifts: Tensor) -> Tensor:
        """Return the mean logarithm of the squared difference that these shifts would leave in each run."""
        (x, y), (xx, xy, yy) = (shifts - self.shifts).unbind(3), self.slopes
        # Past about a pixel, a worse shift leaves little more.
        errors = (xx * x * x + 2 * xy * x * y + yy * y * y) * (1 + x * x + y * y).rsqrt()
        weighted = errors * constant(_PAIR_WEIGHTS, shifts.device).view(-1, 1, 1)
        return (weighted.flatten(1).mean(1) + self.unmatched / 2 + _LEAST_ERROR).log10().mean()


def _dense_flow(frames: Floats) -> Floats:
    """Return each pixel's velocity, (T, H, W, 2), as the mean of the flows into and out of its frame."""
    if len(frames) < 2 or min(frames.shape[1:]) < _LEAST_SIDE:
        return np.zeros((*frames.shape, 2), np.float32)
    estimator: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    estimator.setFinestScale(0)
    estimator.setVariationalRefinementIterations(0)
    images = ((frames - frames.min()) * (255 / (np.ptp(frames) + 1e-9))).astype(np.uint8)
    flows = np.stack([estimator.calc(first, second, None) for first, second in pairwise(images)])
    return (np.concatenate([flows, flows[-1:]]) + np.concatenate([flows[:1], flows])) / 2
