"""What the stream over snapshots asks of a reconstruction method."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from scitool.camera import bayer
from scitool.core.arrays import Array, Floats, as_floats
from scitool.core.devices import parse_precision
from scitool.core.errors import ScitoolError

EFFORTS = ("fast", "standard", "best")


@dataclass(frozen=True)
class Snapshot:
    """One exposure, scaled so that the scene's white is 1 and the mask's mean square is 1/2."""

    meas: Floats  # (H, W)
    mask: Floats  # (B, H, W)
    noise: float  # The standard deviation of the error in `meas`.
    bayer: str | None = None
    mask_gain: float = 1.0  # What the transmission was divided by.
    variance: Floats | None = None  # (H, W), of the error at each pixel, for a method that models noise.
    # The dead time since the snapshot before it in the stream, in frame periods, and 0 where that is unknown.
    # With None, a method must not join the two. Snapshots that it may join have the same white.
    gap: float | None = None

    def variance_map(self) -> Floats:
        return np.full_like(self.meas, self.noise**2) if self.variance is None else self.variance

    def with_images(self, change: Callable[[Floats], Array]) -> "Snapshot":
        """Cut or pad everything that has rows and columns, which are the last two axes."""
        variance = None if self.variance is None else as_floats(change(self.variance))
        return replace(self, meas=as_floats(change(self.meas)), mask=as_floats(change(self.mask)), variance=variance)

    def colour_planes(self) -> list["Snapshot"]:
        """A Bayer snapshot as four gray ones."""
        assert self.bayer
        gray = replace(self, bayer=None)
        return [gray.with_images(itemgetter((..., *site))) for site in bayer.sites(self.bayer)]


@dataclass(frozen=True)
class MethodWarning:
    """A method attaches one of these to a solution that the user should not simply trust."""

    key: str  # The record's key for the list of snapshots that got this warning.
    explain: Callable[[str, str], str]  # Makes the message from the method's name and, say, "snapshots 3, 4".


@dataclass(frozen=True)
class Solution:
    """A method's answer for one snapshot, at the snapshot's scale."""

    frames: Floats  # A new array: (B, H, W), or (B, H, W, 3) for Bayer.
    warning: MethodWarning | None = None  # One of its settings' `warnings`.
    uncertainty: Floats | None = None  # A standard deviation for each value of the frames.


class Method(Protocol):
    """A solver that is ready to run."""

    @property
    def device(self) -> str | None:
        """None where the method decides for itself."""

    def solve_all(self, snapshots: Iterable[Snapshot]) -> Iterator[Solution]:
        """Each snapshot's solution in turn. It may read ahead, to fill a batch."""


class MethodSettings(Protocol):
    """Everything that builds a method, here or on a worker."""

    @property
    def name(self) -> str:
        """As it appears in a result's file name."""

    @property
    def files(self) -> list[Path]:
        """What it reads, and so must not be overwritten."""

    @property
    def joins_snapshots(self) -> bool:
        """Return whether adjacent snapshots help one another. If so, the method is given a window of them at a time."""

    @property
    def warnings(self) -> tuple[MethodWarning, ...]:
        """Return every warning that the method's solutions can carry."""

    def white_for(self, estimate: float) -> float:
        """Return the white value to solve at when the user gave none, from the capture's brightest part."""

    def describe(self) -> dict[str, Any]:
        """What a result's record needs in order to repeat it."""

    def build(self) -> Method: ...


class UsualSettings:
    """Settings inherit these answers to `MethodSettings` if their method takes single snapshots at any white value."""

    joins_snapshots = False

    def white_for(self, estimate: float) -> float:
        """Return the estimate as it is."""
        return estimate


@dataclass(frozen=True, kw_only=True)
class MethodOptions:
    """What a user may say about a method. Each method's `choose` turns this into its own settings."""

    weights: Path | None = None
    device: str = "auto"
    iterations: int | None = None
    tv_weight: float | None = None
    effort: str = "standard"
    separate: bool = False  # Solve each snapshot alone, without help from its neighbours.
    precision: str = "auto"
    uncertainty: bool = False

    def __post_init__(self) -> None:
        if self.effort.strip().lower() not in EFFORTS:
            raise ScitoolError(f"{self.effort!r} is not an effort. Use one of {', '.join(EFFORTS)}.")
        object.__setattr__(self, "effort", self.effort.strip().lower())
        object.__setattr__(self, "precision", parse_precision(self.precision))

    @property
    def tunes_gap_tv(self) -> bool:
        return self.iterations is not None or self.tv_weight is not None
