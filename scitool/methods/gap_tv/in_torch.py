"""GAP-TV in PyTorch, for CUDA: the iteration of `kernels/cpu/total_variation.py` in array form."""

import torch
from torch import Tensor

from scitool.methods.gap_tv import constants


def solve(
    meas: Tensor, mask: Tensor, start: Tensor, iterations: int, weight: float, time_weight: float, damping: float
) -> Tensor:
    """Return the frames, (B, H, W), for a measurement, its mask, and a first guess that all frames share."""
    energy = mask.square().sum(0)
    inverse = 1 / (energy + damping)
    previous = start.expand_as(mask)
    correction = (meas - (mask * previous).sum(0)) * inverse
    frames = previous + mask * correction
    dual_t = dual_y = dual_x = torch.zeros_like(mask)
    for remaining in reversed(range(iterations)):
        dual_x = _spatial_step(dual_x, _gradient(frames, 2), weight)
        dual_y = _spatial_step(dual_y, _gradient(frames, 1), weight)
        dual_t = constants.TIME_DECAY * dual_t + constants.TIME_STEP * _gradient(frames, 0)
        dual_t = dual_t.clamp(-time_weight, time_weight)
        # Each dual is zero at its far end, so rolling brings in a zero.
        smooth = frames + sum(dual - dual.roll(1, axis) for axis, dual in enumerate((dual_t, dual_y, dual_x)))
        momentum, carry = (constants.MOMENTUM, constants.CARRY) if remaining else (0, 0)
        ahead = smooth + momentum * (smooth - previous)
        correction = (meas - (mask * ahead).sum(0) + carry * energy * correction) * inverse
        frames, previous = ahead + mask * correction, smooth
    return frames


def _gradient(frames: Tensor, axis: int) -> Tensor:
    return frames.diff(dim=axis, append=frames.narrow(axis, -1, 1))


def _spatial_step(dual: Tensor, gradient: Tensor, weight: float) -> Tensor:
    shared = dual.mean(0)
    stepped = constants.DECAY * dual + constants.STEP * gradient - constants.SHARED_SPARING * shared
    return (stepped / (1 + constants.EDGE_SPARING / weight * shared.abs())).clamp(-weight, weight)
