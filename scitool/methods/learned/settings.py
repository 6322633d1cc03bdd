"""A learned method's settings: its weights, and how to make a network of them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from scitool.camera.capture import Camera
from scitool.camera.forward import expose
from scitool.camera.masks import seeded_mask
from scitool.core.arrays import as_floats
from scitool.core.devices import choose_device
from scitool.core.errors import ScitoolError, warn
from scitool.core.wording import option
from scitool.methods.divergence import DIVERGENCE_WARNINGS, Guarded
from scitool.methods.learned.flips import Flipped
from scitool.methods.learned.network import VideoNetwork
from scitool.methods.learned.runner import Learned
from scitool.methods.learned.self_test import agrees
from scitool.methods.method import MethodOptions, Snapshot
from scitool.weights.checkpoint import Checkpoint

Loader = Callable[[Checkpoint, str], VideoNetwork]  # Told which device the network will run on.
_FULL_SCALES, _LEAST_OF_FULL_SCALE, _MOST_OF_FULL_SCALE = (1.0, 255.0, 1023.0, 4095.0, 65535.0), 0.3, 1.1
_HALF_TOLERANCE = 0.005  # Of the frames' size.
# A first guess at the squared error over the variance among flips, which each snapshot then checks.
# From `python -m benchmarks.error_factors`, on the training clips.
_ERROR_FACTORS = {
    "unrolled-gray": 16.6,
    "unrolled-fast": 18.8,
    "unrolled-bayer": 12.5,
    "stformer-s": 55.9,
}


@dataclass(frozen=True, kw_only=True)
class LearnedSettings:
    """The settings of a network. The weights travel with them, so that a worker needs no shared disk."""

    weights: Checkpoint
    load: Loader
    options: MethodOptions
    can_join: bool  # Whether the weights were trained on adjacent snapshots.
    expects_full_scale: bool = False  # Whether they were trained with white at the top of the file format's range.
    uses_int8: Callable[[], bool] | None = None  # Tells whether `load` gives 8-bit layers on the CPU that asks.
    warnings = DIVERGENCE_WARNINGS

    def __post_init__(self) -> None:
        if self.options.effort == "fast" and not self.weights.path.match("unrolled-fast.*"):
            warn(f"{option('effort', 'fast')} changes nothing here. Only the default method has a shorter network.")

    @property
    def is_shipped(self) -> bool:
        """Whether the weights are scitool's. GAP-TV stands in where those fail, but named weights keep their frames."""
        return not self.options.weights

    @property
    def joins_snapshots(self) -> bool:
        """Whether adjacent snapshots help one another."""
        return self.can_join and not self.options.separate

    @property
    def name(self) -> str:
        """The name of the network, as it appears in a result's file name."""
        return self.weights.network

    @property
    def files(self) -> list[Path]:
        """The file of weights."""
        return [self.weights.path]

    def white_for(self, estimate: float) -> float:
        """Return the estimate or, for published weights, the usual full scale that it lies just under, such as 255."""
        usual = [each for each in _FULL_SCALES if _LEAST_OF_FULL_SCALE * each <= estimate <= _MOST_OF_FULL_SCALE * each]
        return usual[0] if usual and self.expects_full_scale else estimate

    def describe(self) -> dict[str, Any]:
        """Return the settings for a result's record, with the precision that this machine uses."""
        about: dict[str, Any] = {"weights": self.weights.fingerprint, "effort": self.options.effort}
        about["separate"] = not self.joins_snapshots
        if self.options.uncertainty:
            about["uncertainty"] = "calibrated"
        return about | {"precision": self._precision(choose_device(self.options.device))}

    def _precision(self, device: str) -> str:
        if device == "cpu":
            return "int8" if self.uses_int8 and self.uses_int8() else "float32"
        is_half = self.options.precision == "auto" and _suits_half(self.load, self.weights, device)
        return "float16" if is_half else "float32"

    def build(self) -> Guarded:
        """Load the network, and return it as a method whose frames are checked."""
        device, is_best = choose_device(self.options.device), self.options.effort == "best"
        learned = Learned(_ready_network(self.load, self.weights, device), device)
        learned.half_precision = self._precision(device) == "float16"
        if not (is_best or self.options.uncertainty):
            return Guarded(learned, falls_back=self.is_shipped)
        factor = _ERROR_FACTORS[self.weights.path.stem if self.is_shipped else "unrolled-gray"]
        flipped = Flipped(learned, averages=is_best, error_factor=factor if self.options.uncertainty else None)
        return Guarded(flipped, falls_back=self.is_shipped)


@functools.lru_cache(maxsize=2)  # A script may call `reconstruct` once for each snapshot.
def _ready_network(load: Loader, weights: Checkpoint, device: str) -> VideoNetwork:
    return load(weights, device).eval().requires_grad_(False).to(device)


@functools.lru_cache(maxsize=2)
def _suits_half(load: Loader, weights: Checkpoint, device: str) -> bool:
    """Return whether the network gives the same frames in half precision as in float32, for a small made-up scene."""
    network = _ready_network(load, weights, device)
    frames = getattr(network.architecture, "frames", 8)
    rows, columns = np.mgrid[:32, :32]
    scene = as_floats([0.5 + 0.4 * np.sin((columns + time) / 4) * np.cos(rows / 5) for time in range(frames)])
    mask = seeded_mask("binary", scene.shape, 0)
    snapshot = Snapshot(expose(scene, mask), mask, 0.01, bayer="RGGB" if network.architecture.colour else None)

    def solve(half: bool) -> list[torch.Tensor]:
        learned = Learned(network, device)
        learned.half_precision = half
        return [torch.tensor(each.frames) for each in learned.solve_all([snapshot])]

    return agrees(lambda: solve(True), lambda: solve(False), _HALF_TOLERANCE, "Half precision", "float32 is used")


def use_shipped(weights: Checkpoint) -> str:
    """Return the start of a remedy for weights that do not suit a capture."""
    return f"give {option('method', weights.network)} without {option('weights')}: the shipped weights take"


def check_colour(weights: Checkpoint, camera: Camera, takes_gray: bool, takes_bayer: bool) -> None:
    """Refuse gray weights for a Bayer capture, or the reverse."""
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
