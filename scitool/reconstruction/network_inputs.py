"""What every video network is given, and the projection that they share."""

from typing import NamedTuple

import torch
from torch import Tensor

from scitool.arrays import as_floats
from scitool.reconstruction.gap_tv import GapTV
from scitool.reconstruction.method import Snapshot


class Inputs(NamedTuple):
    meas: Tensor  # (N, H, W)
    mask: Tensor  # (N, B, H, W)
    start: Tensor  # (N, B, H, W), GAP-TV's frames
    still: Tensor  # (N, H, W), the motionless scene
    noise: Tensor  # (N,)
    mask_gain: Tensor  # (N,)


class Operator(NamedTuple):
    """The camera, for frames whose time axis is 1. The other axes may be in any order."""

    meas: Tensor
    mask: Tensor
    energy: Tensor
    variance: Tensor

    def correction(self, frames: Tensor, log_doubt: Tensor | None = None) -> Tensor:
        """M (y - sum(M x)) / (sum(M^2) + d): the step onto the measurement, damped by the noise."""
        damping = 100 * self.variance * (1 if log_doubt is None else log_doubt.clamp(max=8).exp()) + 0.01
        return self.mask * ((self.meas - (self.mask * frames).sum(1, keepdim=True)) / (self.energy + damping))


def network_inputs(snapshots: list[Snapshot], device: str | torch.device, suited_start: bool = False) -> Inputs:
    """A batch of snapshots of one shape, gray or RGGB, with GAP-TV's result for each.

    That is computed on the CPU, where it takes milliseconds and overlaps with a GPU's work on the batch before.
    Networks that follow motion were trained with `suited_start`; the others, with one setting for all masks.
    """
    starts = [(GapTV.suited_to(each.mask) if suited_start else GapTV()).solve_on_sensor(each) for each in snapshots]
    rows = [
        (each.meas, each.mask, *start, each.noise, each.mask_gain)
        for each, start in zip(snapshots, starts, strict=True)
    ]
    tensors = [torch.from_numpy(as_floats(column)) for column in zip(*rows, strict=True)]
    if torch.device(device).type == "cuda":
        tensors = [tensor.pin_memory().to(device, non_blocking=True) for tensor in tensors]
    return Inputs(*tensors)
