"""The unrolled method: its weights, and running its network on a snapshot of any size."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from scitool.arrays import Floats, as_floats
from scitool.camera import bayer
from scitool.errors import ScitoolError, is_out_of_memory
from scitool.io.records import fingerprint
from scitool.reconstruction.gap_tv import GapTV
from scitool.reconstruction.method import Snapshot
from scitool.reconstruction.tiling import Window, solve_in_tiles
from scitool.reconstruction.unrolled_network import SIDE_MULTIPLE, Architecture, Inputs, UnrolledNetwork
from scitool.weights.checkpoint import Checkpoint

NETWORK = "unrolled"
_OVERLAP = 32
_MIN_TILE_SIDE = 3 * _OVERLAP
_TILE_VOXELS = {"cpu": 2**20, "cuda": 2**23}


def architecture_of(weights: Checkpoint) -> Architecture:
    if weights.network != NETWORK:
        raise ScitoolError(
            f"{weights.path} holds weights for another network, {weights.network!r}. "
            "Use weights from `scitool train unrolled`, or leave out --weights."
        )
    stages = {name.split(".")[1] for name in weights.tensors if name.startswith("stages.")}
    if not stages or "context.bias" not in weights.tensors:
        raise ScitoolError(f"{weights.path} lacks the network's first tensors. Use a file that `scitool train` wrote.")
    width = weights.tensors["context.bias"].size
    if (weights.config.get("stages"), weights.config.get("width")) != (len(stages), width):
        raise ScitoolError(f"{weights.path} is damaged: its tensors contradict its settings. Copy or save it again.")
    return Architecture(bool(weights.config.get("colour")), len(stages), width)


def network_inputs(snapshots: list[Snapshot], device: str | torch.device) -> Inputs:
    """A batch of snapshots of one shape, gray or RGGB, with GAP-TV's result for each."""
    solver = GapTV(device=str(device))
    rows = [(each.meas, each.mask, *solver.solve_on_sensor(each), each.noise) for each in snapshots]
    return Inputs(*(torch.from_numpy(as_floats(column)).to(device) for column in zip(*rows, strict=True)))


class Unrolled:
    def __init__(self, weights: Checkpoint, colour: bool, device: str) -> None:
        architecture = architecture_of(weights)
        if architecture.colour != colour:
            made_for, given = ("Bayer", "gray") if architecture.colour else ("gray", "Bayer")
            raise ScitoolError(
                f"{weights.path} holds weights for {made_for} captures, and this one is {given}. "
                "Check --bayer, or leave out --weights to use the shipped ones."
            )
        self.device = device
        self._weights = fingerprint(weights.path)
        self._network = UnrolledNetwork(architecture).eval()
        weights.load_into(self._network)
        self._network.to(device)
        self._tile_voxels = _TILE_VOXELS[torch.device(device).type]

    def settings(self) -> dict[str, Any]:
        return {"method": NETWORK, "weights": self._weights}

    def solve(self, snapshot: Snapshot) -> Floats:
        # A row or column in front turns any Bayer order into RGGB. Reflection keeps each pixel's colour, and a
        # reflected capture is a true capture of the reflected scene.
        count, height, width = snapshot.mask.shape
        top, left = bayer.red_site(snapshot.bayer) if snapshot.bayer else (0, 0)
        margins = (top, -(height + top) % SIDE_MULTIPLE), (left, -(width + left) % SIDE_MULTIPLE)
        if np.any(margins):
            meas, mask = np.pad(snapshot.meas, margins, "reflect"), np.pad(snapshot.mask, ((0, 0), *margins), "reflect")
            snapshot = Snapshot(meas, mask, snapshot.noise, snapshot.bayer and "RGGB")

        def solve_tile(window: Window) -> Floats:
            tile = replace(snapshot, meas=as_floats(snapshot.meas[window]), mask=as_floats(snapshot.mask[:, *window]))
            with torch.inference_mode():
                return self._network(network_inputs([tile], self.device))[0].cpu().numpy()

        shape = snapshot.mask.shape + ((3,) if snapshot.bayer else ())
        while True:
            side = max(_MIN_TILE_SIDE, int((self._tile_voxels / count) ** 0.5) // SIDE_MULTIPLE * SIDE_MULTIPLE)
            try:
                frames = solve_in_tiles(solve_tile, shape, side, _OVERLAP, SIDE_MULTIPLE)
                return as_floats(frames[:, top : top + height, left : left + width])
            except RuntimeError as error:
                if side == _MIN_TILE_SIDE or not is_out_of_memory(error):
                    raise
                self._tile_voxels //= 4
