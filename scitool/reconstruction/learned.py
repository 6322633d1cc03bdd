"""Running a video network on snapshots of any size, count and Bayer order."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import torch

from scitool.allocator import reusing_memory
from scitool.arrays import Floats, as_floats
from scitool.camera import bayer
from scitool.camera.capture import Camera
from scitool.errors import ScitoolError, is_out_of_memory, warn
from scitool.reconstruction.method import Snapshot, colour_planes
from scitool.reconstruction.network_inputs import network_inputs
from scitool.reconstruction.networks import VideoNetwork, architecture_of, load_network
from scitool.reconstruction.stformer_network import Architecture as STFormerArchitecture
from scitool.reconstruction.tiling import Window, solve_in_tiles
from scitool.weights.checkpoint import Checkpoint

_OVERLAP = 32
_MIN_TILE_SIDE = 3 * _OVERLAP
_TILE_MULTIPLE = 4
_GPU_TILE_FACTOR = 8
_MAX_BATCH = 16


def check_suits(weights: Checkpoint, camera: Camera) -> None:
    made = architecture_of(weights)
    as_published = isinstance(made, STFormerArchitecture) and made.input == "paper"
    shipped = f"give --method {weights.network} without --weights: the shipped weights take"
    if made.colour and not camera.bayer:
        raise ScitoolError(
            f"{weights.path} holds weights for Bayer captures, and this one is gray. Give --bayer, or {shipped} both."
        )
    if camera.bayer and not made.colour and (as_published or weights.network == "unrolled"):
        raise ScitoolError(
            f"{weights.path} holds gray weights, and this is a Bayer capture. Use colour weights, or {shipped} both."
        )
    if isinstance(made, STFormerArchitecture) and as_published:
        if made.frames != camera.masks.frames:
            raise ScitoolError(
                f"{weights.path} is tied to {made.frames} frames per snapshot, and this capture has "
                f"{camera.masks.frames}. Use weights for that count, or {shipped} any."
            )
        pattern = camera.masks.patterns[0]
        if not weights.training and np.mean(np.minimum(pattern, np.abs(pattern.max() - pattern)) > 0.05) > 0.05:
            warn(
                f"The mask is gray, and published STFormer weights were trained on binary ones. "
                f"If the frames are poor, {shipped} both."
            )


@functools.lru_cache(maxsize=2)
def _ready_network(weights: Checkpoint, device: str) -> VideoNetwork:
    return load_network(weights).eval().requires_grad_(False).to(device)


class Learned:
    def __init__(self, weights: Checkpoint, device: str) -> None:
        self.device = device
        self._network = _ready_network(weights, device)
        self._on_gpu = device != "cpu"
        self.tile_voxels = self._network.tile_voxels * (_GPU_TILE_FACTOR if self._on_gpu else 1)
        self.max_batch = _MAX_BATCH if self._on_gpu else 1

    def solve_all(self, snapshots: Iterable[Snapshot]) -> Iterator[Floats]:
        with reusing_memory():
            yield from self._solve_in_batches(snapshots)

    def _solve_in_batches(self, snapshots: Iterable[Snapshot]) -> Iterator[Floats]:
        """On a GPU, small snapshots go in batches, each launched before the last one's frames are collected."""
        source = iter(snapshots)
        collect: Callable[[], list[Floats]] = list
        for first in source:
            room = min(self.max_batch, self.tile_voxels // first.mask.size)
            if room < 2 or (first.bayer and not self._network.architecture.colour):
                yield from chain(collect(), [self._solve(first)])
                collect = list
            else:
                launched = self._launch_batch([first, *islice(source, room - 1)])
                yield from collect()
                collect = launched
        yield from collect()

    def _launch_batch(self, batch: list[Snapshot]) -> Callable[[], list[Floats]]:
        padded = [self._pad(snapshot) for snapshot in batch]
        try:
            collect = self._launch([snapshot for snapshot, _ in padded])
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            self.max_batch = len(batch) // 2
            return lambda: [self._solve(snapshot) for snapshot in batch]
        return lambda: [np.array(frames[:, *padded[0][1]]) for frames in collect()]

    def _launch(self, batch: list[Snapshot]) -> Callable[[], Floats]:
        half = torch.autocast("cuda", torch.float16, enabled=self._on_gpu)
        with torch.inference_mode(), half:
            inputs = network_inputs(batch, self.device, self._network.architecture.follows_motion)
            frames = self._network(inputs).to("cpu", non_blocking=True)
        if not self._on_gpu:
            return frames.numpy
        copied = torch.cuda.current_stream(self.device).record_event()

        def collect() -> Floats:
            copied.synchronize()
            return frames.numpy()

        return collect

    def _pad(self, snapshot: Snapshot) -> tuple[Snapshot, Window]:
        """A row or column in front turns any Bayer order into RGGB.

        Reflection keeps each pixel's colour, and a reflected capture is a true capture of the reflected scene.
        """
        height, width = snapshot.meas.shape
        top, left = bayer.red_site(snapshot.bayer) if snapshot.bayer else (0, 0)
        multiple = self._network.side_multiple
        margins = (top, -(height + top) % multiple), (left, -(width + left) % multiple)
        if np.any(margins):
            meas, mask = np.pad(snapshot.meas, margins, "reflect"), np.pad(snapshot.mask, ((0, 0), *margins), "reflect")
            snapshot = replace(snapshot, meas=meas, mask=mask, bayer=snapshot.bayer and "RGGB")
        return snapshot, (slice(top, top + height), slice(left, left + width))

    def _solve(self, snapshot: Snapshot) -> Floats:
        if snapshot.bayer and not self._network.architecture.colour:
            mosaics = bayer.merge([self._solve(plane) for plane in colour_planes(snapshot)], snapshot.bayer)
            return bayer.demosaic(mosaics, snapshot.bayer)
        padded, inside = self._pad(snapshot)

        def solve_tile(window: Window) -> Floats:
            tile = replace(padded, meas=as_floats(padded.meas[window]), mask=as_floats(padded.mask[:, *window]))
            return self._launch([tile])()[0]

        shape = padded.mask.shape + ((3,) if padded.bayer else ())
        while True:
            side = max(_MIN_TILE_SIDE, int((self.tile_voxels / shape[0]) ** 0.5) // _TILE_MULTIPLE * _TILE_MULTIPLE)
            longest = side if padded.mask.size > self.tile_voxels else max(shape[1:3])
            try:
                frames = solve_in_tiles(solve_tile, shape, longest, _OVERLAP, self._network.side_multiple)
                return as_floats(frames[:, *inside])
            except RuntimeError as error:
                if side == _MIN_TILE_SIDE or not is_out_of_memory(error):
                    raise
                self.tile_voxels = min(self.tile_voxels, padded.mask.size) // 4
