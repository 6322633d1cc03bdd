"""A learned method's settings: its weights, and how to make a network of them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scitool.camera.capture import Camera
from scitool.core.devices import choose_device
from scitool.core.errors import ScitoolError
from scitool.reconstruction.guard import Guarded
from scitool.reconstruction.learned.network import VideoNetwork
from scitool.reconstruction.learned.runner import Learned
from scitool.weights.checkpoint import Checkpoint

Loader = Callable[[Checkpoint, bool], VideoNetwork]  # Told whether the network will run on a CPU.


@dataclass(frozen=True, kw_only=True)
class LearnedSettings:
    """The weights travel with it, so that a worker needs no shared disk."""

    weights: Checkpoint
    load: Loader
    device: str
    is_shipped: bool  # Then GAP-TV stands in where it fails. A user who names weights gets their frames.
    models_noise: bool

    @property
    def name(self) -> str:
        return self.weights.network

    @property
    def files(self) -> list[Path]:
        return [self.weights.path]

    def describe(self) -> dict[str, Any]:
        return {"weights": self.weights.fingerprint}

    def build(self) -> Guarded:
        device = choose_device(self.device)
        return Guarded(Learned(_ready_network(self.load, self.weights, device), device), falls_back=self.is_shipped)


@functools.lru_cache(maxsize=2)  # A script may call `reconstruct` once for each snapshot.
def _ready_network(load: Loader, weights: Checkpoint, device: str) -> VideoNetwork:
    return load(weights, device == "cpu").eval().requires_grad_(False).to(device)


def use_shipped(weights: Checkpoint) -> str:
    """The start of a remedy for weights that do not suit a capture."""
    return f"give --method {weights.network} without --weights: the shipped weights take"


def check_colour(weights: Checkpoint, camera: Camera, takes_gray: bool, takes_bayer: bool) -> None:
    if not camera.bayer and not takes_gray:
        raise ScitoolError(
            f"{weights.path} holds weights for Bayer captures, and this one is gray. "
            f"Give --bayer, or {use_shipped(weights)} both."
        )
    if camera.bayer and not takes_bayer:
        raise ScitoolError(
            f"{weights.path} holds gray weights, and this is a Bayer capture. "
            f"Use colour weights, or {use_shipped(weights)} both."
        )
