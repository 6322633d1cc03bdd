"""A learned method's settings: its weights, and how to make a network of them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scitool.camera.capture import Camera
from scitool.core.devices import choose_device
from scitool.core.errors import ScitoolError, warn
from scitool.core.wording import option
from scitool.methods.divergence import DIVERGENCE_WARNINGS, Guarded
from scitool.methods.learned.flips import Flipped
from scitool.methods.learned.network import VideoNetwork
from scitool.methods.learned.runner import Learned
from scitool.methods.method import MethodOptions
from scitool.weights.checkpoint import Checkpoint

Loader = Callable[[Checkpoint, str], VideoNetwork]  # Told which device the network will run on.
# The squared error over the variance among flips. From `python -m benchmarks.error_factors`, on the training clips.
_ERROR_FACTORS = {
    "unrolled-gray": 17.5,
    "unrolled-fast": 19.9,
    "unrolled-bayer": 14.5,
    "stformer-s": 13.9,
}


@dataclass(frozen=True, kw_only=True)
class LearnedSettings:
    """The weights travel with it, so that a worker needs no shared disk."""

    weights: Checkpoint
    load: Loader
    options: MethodOptions
    cpu_precision: str = "float32"  # What `load` gives there.
    skips_blank: bool = False  # On a CPU, the network is spared blank surroundings.
    warnings = DIVERGENCE_WARNINGS

    def __post_init__(self) -> None:
        if self.options.uncertainty and not self.is_shipped:
            warn(
                f"The uncertainty is uncalibrated for these {option('weights')}: it ranks errors, but its size may be "
                "far off."
            )
        if self.options.effort == "fast" and not self.weights.path.match("unrolled-fast.*"):
            warn(
                f"{option('effort', 'fast')} picks a shorter network of the default method's own, so here it changes "
                "nothing."
            )

    @property
    def is_shipped(self) -> bool:
        """Then GAP-TV stands in where it fails. A user who names weights gets their frames."""
        return not self.options.weights

    @property
    def name(self) -> str:
        return self.weights.network

    @property
    def files(self) -> list[Path]:
        return [self.weights.path]

    def describe(self) -> dict[str, Any]:
        is_cpu = choose_device(self.options.device) == "cpu"
        gpu_precision = "float16" if self.options.precision == "auto" else "float32"
        about: dict[str, Any] = {"weights": self.weights.fingerprint, "effort": self.options.effort}
        if self.options.uncertainty:
            about["uncertainty"] = "calibrated" if self.is_shipped else "uncalibrated"
        if self.skips_blank and is_cpu:
            about["skips_blank"] = True
        return about | {"precision": self.cpu_precision if is_cpu else gpu_precision}

    def build(self) -> Guarded:
        device, is_best = choose_device(self.options.device), self.options.effort == "best"
        learned = Learned(_ready_network(self.load, self.weights, device), device)
        learned.half_precision &= self.options.precision == "auto"
        learned.skips_blank = self.skips_blank and device == "cpu"
        if not (is_best or self.options.uncertainty):
            return Guarded(learned, falls_back=self.is_shipped)
        factor = _ERROR_FACTORS[self.weights.path.stem if self.is_shipped else "unrolled-gray"]
        flipped = Flipped(learned, averages=is_best, error_factor=factor if self.options.uncertainty else None)
        return Guarded(flipped, falls_back=self.is_shipped)


@functools.lru_cache(maxsize=2)  # A script may call `reconstruct` once for each snapshot.
def _ready_network(load: Loader, weights: Checkpoint, device: str) -> VideoNetwork:
    return load(weights, device).eval().requires_grad_(False).to(device)


def use_shipped(weights: Checkpoint) -> str:
    """The start of a remedy for weights that do not suit a capture."""
    return f"give {option('method', weights.network)} without {option('weights')}: the shipped weights take"


def check_colour(weights: Checkpoint, camera: Camera, takes_gray: bool, takes_bayer: bool) -> None:
    if not camera.bayer and not takes_gray:
        raise ScitoolError(
            f"{weights.path} holds weights for Bayer captures, and this one is gray. "
            f"Give {option('bayer')}, or {use_shipped(weights)} both."
        )
    if camera.bayer and not takes_bayer:
        raise ScitoolError(
            f"{weights.path} holds gray weights, and this is a Bayer capture. "
            f"Use colour weights, or {use_shipped(weights)} both."
        )
