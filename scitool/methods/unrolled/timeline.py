"""When each frame of a run was exposed.

The measurement ties together the frames of one snapshot, so most arrays are (snapshots, B, ...). Motion and the
convolutions over time reach from one snapshot into the next, and see the same memory as (runs, T, ...).
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.kernels.layout import REACH


@dataclass(frozen=True)
class Timeline:
    """The frames of a batch of runs, in time."""

    gaps: Tensor  # (runs, snapshots in each), the dead time before each snapshot in frame periods
    frames: int  # The number in each snapshot.

    def joined(self, values: Tensor) -> Tensor:
        """Return (snapshots, B, ...) as (runs, T, ...)."""
        return values.reshape(len(self.gaps), -1, *values.shape[2:])

    def split(self, values: Tensor) -> Tensor:
        """Return (runs, T, ...) as (snapshots, B, ...)."""
        return values.reshape(self.gaps.numel(), -1, *values.shape[2:])

    def intervals(self) -> Tensor:
        """Return the time from each frame to each of the frames `REACH` away, (runs, T, 6), in frame periods."""
        delays, far = self.gaps.cumsum(1).repeat_interleave(self.frames, 1), max(REACH)
        padded = functional.pad(delays[:, None], (far, far), mode="replicate")[:, 0]
        return torch.stack([padded.narrow(1, far + reach, delays.shape[1]) - delays + reach for reach in REACH], 2)

    def boundaries(self) -> Tensor:
        """Return (snapshots, B, 4), which marks the frames that border on another snapshot, and the gaps there."""
        inner = torch.stack([torch.ones_like(self.gaps), self.gaps.log1p()], 2)[:, 1:]
        before, after = (functional.pad(inner, (0, 0, *side)).flatten(0, 1)[:, None] for side in ((1, 0), (0, 1)))
        rest = self.frames - 1
        return torch.cat([functional.pad(before, (0, 0, 0, rest)), functional.pad(after, (0, 0, rest, 0))], 2)


class BoundaryEmbedding(nn.Linear):
    """Tells the features where one snapshot ends and the next begins, since the scene may jump there."""

    def __init__(self, width: int) -> None:
        super().__init__(4, width, bias=False)
        nn.init.zeros_(self.weight)

    def forward(self, input: Tensor, features: Tensor) -> Tensor:  # type: ignore[override]
        """Add `Timeline.boundaries` to features of (snapshots, 1 or B, h, w, C)."""
        return features + super().forward(input)[:, :, None, None]
