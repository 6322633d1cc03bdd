"""What the pipeline asks of a reconstruction method."""

from dataclasses import dataclass
from typing import Any, Protocol

from scitool.arrays import Floats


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

    def settings(self) -> dict[str, Any]:
        """What a result's record needs in order to repeat it, starting with `method`."""

    def solve(self, snapshot: Snapshot) -> Floats:
        """A new array: (B, H, W), or (B, H, W, 3) for a Bayer snapshot."""
