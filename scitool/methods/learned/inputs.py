"""What every video network is given, and the projection that they share."""

from typing import NamedTuple

import torch
from torch import Tensor

from scitool.core.arrays import as_floats
from scitool.core.devices import to_device
from scitool.methods.gap_tv.method import GapTV
from scitool.methods.method import Snapshot

_DAMPING_PER_VARIANCE = 100  # One over the variance that frames are taken to have before a projection.
_LEAST_DAMPING = 0.01  # Keeps nearly dead pixels from amplifying their error.
_MAX_LOG_DOUBT = 8


class Inputs(NamedTuple):
    """A batch of snapshots, as a network takes it."""

    meas: Tensor  # (N, H, W)
    mask: Tensor  # (N, B, H, W)
    start: Tensor  # (N, B, H, W), GAP-TV's frames
    still: Tensor  # (N, H, W), the motionless scene
    noise: Tensor  # (N,)
    mask_gain: Tensor  # (N,)
    variance: Tensor  # (N, H, W), of the error in `meas`

    def to(self, device: str | torch.device) -> "Inputs":
        return Inputs(*(to_device(tensor, device) for tensor in self))


class Projection(NamedTuple):
    """The step onto a noisy measurement, for frames whose time axis is 1. The other axes may be in any order."""

    meas: Tensor
    mask: Tensor
    energy: Tensor  # sum(M^2)
    variance: Tensor

    @classmethod
    def onto(cls, meas: Tensor, mask: Tensor, variance: Tensor) -> "Projection":
        return cls(meas, mask, mask.square().sum(1, keepdim=True), variance)

    def damped_energy(self, log_doubt: Tensor | None = None) -> Tensor:
        """sum(M^2) + d, where d grows with the noise, and with a network's own doubt of the measurement."""
        variance = self.variance if log_doubt is None else self.variance * log_doubt.clamp(max=_MAX_LOG_DOUBT).exp()
        return self.energy + (_DAMPING_PER_VARIANCE * variance + _LEAST_DAMPING)

    def residual(self, frames: Tensor) -> Tensor:
        return self.meas - (self.mask * frames).sum(1, keepdim=True)

    def correction(self, frames: Tensor, log_doubt: Tensor | None = None) -> Tensor:
        """M (y - sum(M x)) / (sum(M^2) + d)."""
        return self.mask * (self.residual(frames) / self.damped_energy(log_doubt))

    def coverage(self) -> Tensor:
        """How much of the measurement's error reaches a pixel's frames. The half keeps it finite at dead pixels."""
        return (self.energy + 0.5).rsqrt()


def network_inputs(snapshots: list[Snapshot], suited_start: bool = False) -> Inputs:
    """A batch of snapshots of one shape, gray or RGGB, with GAP-TV's result for each.

    That is computed on the CPU, where it takes milliseconds and overlaps with a GPU's work on the batch before.
    Networks that follow motion were trained with `suited_start`; the others, with one setting for all masks.
    """
    starts = [(GapTV.suited_to(each.mask) if suited_start else GapTV()).solve_on_sensor(each) for each in snapshots]
    rows = [
        (each.meas, each.mask, start.frames, start.still, each.noise, each.mask_gain, each.variance_map())
        for each, start in zip(snapshots, starts, strict=True)
    ]
    return Inputs(*(torch.from_numpy(as_floats(column)) for column in zip(*rows, strict=True)))
