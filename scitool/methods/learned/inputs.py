"""What every video network is given, and the projection that they share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from scitool.core.arrays import Array, Floats, as_floats
from scitool.core.devices import to_device
from scitool.methods.gap_tv.method import GapTV
from scitool.methods.learned.runs import Run

_DAMPING_PER_VARIANCE = 100  # One over the variance that frames are taken to have before a projection.
_LEAST_DAMPING = 0.01  # Keeps nearly dead pixels from amplifying their error.
_MAX_LOG_DOUBT = 8
_UNMIXING_PIXELS = 4096  # This many pixels are enough to measure how alike two patterns are.
_UNMIXING_DAMPING, _LEAST_COVARIANCE = 0.15, 1e-3


class Inputs(NamedTuple):
    """A batch of runs, as a network takes it. The first axis counts the snapshots of all runs, run by run."""

    meas: Tensor  # (N, H, W)
    mask: Tensor  # (N, B, H, W)
    start: Tensor  # (N, B, H, W), GAP-TV's frames
    still: Tensor  # (N, H, W), the motionless scene
    noise: Tensor  # (N,)
    mask_gain: Tensor  # (N,)
    variance: Tensor  # (N, H, W), of the error in `meas`
    span: Tensor  # (N,), the range of each snapshot's own scene
    unmixing: Tensor  # (N, B, B), which undoes the likeness of a snapshot's patterns
    gaps: Tensor  # (runs, snapshots in each), the dead time before each snapshot in frame periods
    is_mosaic: bool  # Whether the images are RGGB mosaics.

    def to(self, device: str | torch.device) -> "Inputs":
        """Return the same batch on a device."""
        return Inputs._make([*(to_device(tensor, device) for tensor in self[:-1]), self.is_mosaic])

    def transposed(self) -> "Inputs":
        """Return the batch with rows and columns swapped, which leaves an RGGB mosaic RGGB."""
        return self.with_images(lambda images: images.mT.contiguous())

    def with_images(self, change: Callable[[Tensor], Tensor]) -> "Inputs":
        """Return the batch with the same change made to all that has rows and columns."""
        names = "meas", "mask", "start", "still", "variance"
        images: dict[str, Any] = {name: change(getattr(self, name)) for name in names}
        return self._replace(**images)

    def reversed_in_time(self) -> "Inputs":
        """Return the batch played backwards: the last frame of its last snapshot comes first."""
        backwards = Inputs._make([*(each.flip(0) for each in self[:-1]), self.is_mosaic])
        return backwards._replace(
            mask=backwards.mask.flip(1),
            start=backwards.start.flip(1),
            unmixing=backwards.unmixing.flip(1, 2),
            gaps=backwards.gaps.flip(1).roll(1, 1),
        )


class Projection(NamedTuple):
    """The step onto a noisy measurement, for frames whose time axis is 1. The other axes may be in any order."""

    meas: Tensor
    mask: Tensor
    energy: Tensor  # sum(M^2)
    variance: Tensor

    @classmethod
    def onto(cls, meas: Tensor, mask: Tensor, variance: Tensor) -> "Projection":
        """Return the projection onto a measurement whose error has this variance."""
        return cls(meas, mask, mask.square().sum(1, keepdim=True), variance)

    def damped_energy(self, log_doubt: Tensor | None = None) -> Tensor:
        """Return sum(M^2) + d, where d grows with the noise and with a network's own doubt of the measurement."""
        variance = self.variance if log_doubt is None else self.variance * log_doubt.clamp(max=_MAX_LOG_DOUBT).exp()
        return self.energy + (_DAMPING_PER_VARIANCE * variance + _LEAST_DAMPING)

    def residual(self, frames: Tensor) -> Tensor:
        """Return what the frames leave unexplained of the measurement."""
        return self.meas - (self.mask * frames).sum(1, keepdim=True)

    def correction(self, frames: Tensor, log_doubt: Tensor | None = None) -> Tensor:
        """Return the step onto the measurement, M (y - sum(M x)) / (sum(M^2) + d)."""
        return self.mask * (self.residual(frames) / self.damped_energy(log_doubt))

    def coverage(self) -> Tensor:
        """Return how much of the measurement's error reaches a pixel's frames. It stays finite at dead pixels."""
        return (self.energy + 0.5).rsqrt()


def network_inputs(runs: Sequence[Run], suited_start: bool = False) -> Inputs:
    """Return runs of one shape, gray or RGGB, as a batch that has GAP-TV's frames for each snapshot.

    GAP-TV runs on the CPU, where it takes milliseconds and overlaps with a GPU's work on the batch before.
    Networks that follow motion were trained with `suited_start`; the others, with one setting for all masks.
    """
    rows = []
    for run in runs:
        for each, own in zip(run.snapshots, run.ranges, strict=True):
            solver = GapTV.suited_to(each.mask) if suited_start else GapTV()
            start = solver.solve_on_sensor(own.applied_to(each))
            images = each.meas, each.mask, own.undone(start.frames), own.undone(start.still)
            rows.append((*images, each.noise, each.mask_gain, each.variance_map(), own.span, unmixing(each.mask)))
    columns = *zip(*rows, strict=True), [[each.gap or 0.0 for each in run.snapshots] for run in runs]
    return Inputs._make([*(torch.from_numpy(as_floats(each)) for each in columns), bool(runs[0].snapshots[0].bayer)])


def unmixing(mask: Floats) -> Array:
    """Return the damped inverse of the covariance between a mask's patterns, less what all frames share.

    It turns each pattern's correlation with a measurement into how that frame differs from the mean frame.
    """
    count, stride = len(mask), max(1, mask[0].size // _UNMIXING_PIXELS) | 1
    patterns = mask.reshape(count, -1)[:, ::stride]
    changes = patterns - patterns.mean(0)
    covariance = np.einsum("ai,bi->ab", changes, changes).astype(float) / patterns.shape[1]
    damping = _UNMIXING_DAMPING * np.trace(covariance) / count + _LEAST_COVARIANCE
    return np.linalg.solve(covariance + damping * np.eye(count), np.eye(count) - 1 / count)
