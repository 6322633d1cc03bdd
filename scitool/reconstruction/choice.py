"""Choosing a method, its weights and its device. PyTorch is imported only by the methods that need it."""

import math
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

from scitool.camera.capture import Camera
from scitool.devices import choose_device
from scitool.errors import ScitoolError
from scitool.reconstruction import gap_tv_settings
from scitool.reconstruction.gap_tv import GapTV
from scitool.reconstruction.method import Method

if TYPE_CHECKING:
    from scitool.weights.checkpoint import Checkpoint

METHODS = ("auto", "gap-tv", "unrolled", "stformer")
MAX_ITERATIONS = 100_000


@dataclass(frozen=True)
class Choice:
    """Everything that builds a method, here or on a worker."""

    name: str
    device: str
    weights: "Checkpoint | None" = None
    iterations: int = gap_tv_settings.ITERATIONS
    tv_weight: float = gap_tv_settings.TV_WEIGHT
    time_share: float = gap_tv_settings.TIME_SHARE

    def settings(self) -> dict[str, object]:
        """What a result's record needs in order to repeat it."""
        if self.weights:
            return {"weights": self.weights.fingerprint}
        return {"iterations": self.iterations, "tv_weight": self.tv_weight, "time_share": self.time_share}

    def build(self) -> Method:
        if self.weights:
            from scitool.reconstruction.learned import Learned

            return Learned(self.weights, choose_device(self.device))
        # Importing PyTorch to look for a GPU would take longer than most captures do.
        device = "cpu" if self.device.strip().lower() == "auto" else choose_device(self.device)
        return GapTV(self.iterations, self.tv_weight, self.time_share, device)


def choose(
    method: str, weights: Path | None, device: str, iterations: int | None, tv_weight: float | None, camera: Camera
) -> Choice:
    name = method.strip().lower().replace("_", "-").replace("gaptv", "gap-tv")
    if name not in METHODS:
        raise ScitoolError(f"{method!r} is not a method. Use one of {', '.join(METHODS)}.")
    tuned = iterations is not None or tv_weight is not None
    if name == "gap-tv" or (name == "auto" and tuned and not weights):
        if weights:
            raise ScitoolError("GAP-TV has no weights. Leave out --weights, or leave out --method to use them.")
        return _gap_tv(device, iterations, tv_weight, camera)
    if tuned:
        raise ScitoolError("--iterations and --tv-weight belong to GAP-TV. Leave them out, or use --method gap-tv.")

    from scitool.reconstruction.learned import check_suits
    from scitool.weights import checkpoint

    shipped = "stformer-s" if name == "stformer" else "unrolled-bayer" if camera.bayer else "unrolled-gray"
    loaded = checkpoint.load(weights or checkpoint.shipped(shipped))
    loaded.check_network(*(METHODS[2:] if name == "auto" else (name,)))
    check_suits(loaded, camera)
    return Choice(loaded.network, device, loaded)


def _gap_tv(device: str, iterations: int | None, tv_weight: float | None, camera: Camera) -> Choice:
    usual = GapTV.suited_to(camera.masks.patterns)
    iterations = usual.iterations if iterations is None else iterations
    tv_weight = usual.tv_weight if tv_weight is None else tv_weight
    if not isinstance(iterations, Integral) or not 1 <= iterations <= MAX_ITERATIONS:
        raise ScitoolError(f"iterations cannot be {iterations!r}. Give a whole number from 1 to {MAX_ITERATIONS:,}.")
    if not 0 < tv_weight < math.inf:
        raise ScitoolError(f"The TV weight cannot be {tv_weight!r}. Give a number above 0.")
    return Choice("gap-tv", device, None, int(iterations), float(tv_weight), usual.time_share)
