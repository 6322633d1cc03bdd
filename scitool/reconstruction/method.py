"""What the pipeline asks of a reconstruction method."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from scitool.arrays import Floats, as_floats
from scitool.camera import bayer


@dataclass(frozen=True)
class Snapshot:
    """One exposure, scaled so that the scene's white is 1 and the mask's mean square is 1/2."""

    meas: Floats  # (H, W)
    mask: Floats  # (B, H, W)
    noise: float  # The standard deviation of the error in `meas`.
    bayer: str | None = None
    mask_gain: float = 1.0  # What the transmission was divided by.


class Method(Protocol):
    @property
    def device(self) -> str: ...

    def solve_all(self, snapshots: Iterable[Snapshot]) -> Iterator[Floats]:
        """For each snapshot in turn, a new array: (B, H, W), or (B, H, W, 3) for Bayer."""


def colour_planes(snapshot: Snapshot) -> list[Snapshot]:
    """A Bayer snapshot as four gray ones."""
    assert snapshot.bayer
    pairs = zip(bayer.split(snapshot.meas, snapshot.bayer), bayer.split(snapshot.mask, snapshot.bayer), strict=True)
    return [replace(snapshot, meas=as_floats(meas), mask=as_floats(mask), bayer=None) for meas, mask in pairs]
