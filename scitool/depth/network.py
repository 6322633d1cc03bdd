"""What prediction asks of a depth network."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

from scitool.core.arrays import Array, Floats

Output = Literal["metres", "relative depth", "disparity"]


@dataclass(frozen=True)
class View:
    """A view is a scene as a network sees it."""

    rgb: Floats  # From 0 to 1, at the network's `input_size`.
    size: tuple[int, ...]  # The scene's own rows and columns.
    focal_px: float | None  # At its own size.
    is_same_shot: bool  # As the view before it.


@dataclass(frozen=True)
class Prediction:
    """A prediction is a network's map of one view, at any size."""

    log_depth: Array
    focal_px: float  # As given, or else the network's guess.
    scenery: str = ""  # Of the head that gave it.
    is_unfamiliar: bool = False


class Network(Protocol):
    """A network is loaded on a device, and gives log depth."""

    published_name: str | None  # None for SideRT.
    output: Output  # What it gives before any conversion.
    fingerprint: dict[str, str]
    precision: str
    batch_size: int

    def input_size(self, size: tuple[int, ...]) -> tuple[int, ...]:
        """Return the rows and columns at which it takes a scene of this size."""

    def predict(self, views: Iterable[View], scenery: str | None) -> Iterator[Prediction]:
        """Yield a prediction for each view, in order."""
