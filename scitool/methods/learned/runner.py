"""Running a video network on snapshots of any size, count and Bayer order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from operator import itemgetter

import numpy as np
import torch

from scitool.camera import bayer
from scitool.core.allocator import reusing_memory
from scitool.core.arrays import Floats, as_floats
from scitool.core.devices import free_gpu_bytes
from scitool.core.errors import is_out_of_memory
from scitool.methods.learned.inputs import network_inputs
from scitool.methods.learned.network import VideoNetwork
from scitool.methods.learned.runs import Run
from scitool.methods.learned.tiling import Window, solve_in_tiles
from scitool.methods.method import Snapshot, Solution
from scitool.methods.own_scale import Scale, own_scale

_OVERLAP = 32
_MIN_TILE_SIDE = 3 * _OVERLAP
_TILE_MULTIPLE = 4
_GPU_TILE_FACTOR = 8
_GPU_MEMORY_SHARE = 0.7  # Of what is free. Two batches overlap, and the allocator leaves gaps.
_MAX_GPU_BATCH = 16
_BRIGHTEST_FOR_HALF = 8  # Times white. A network's features grow with its input, and float16 ends at 65,504.


class Learned:
    """On a GPU, small snapshots go in batches and in half precision. Large ones go in tiles on any device."""

    def __init__(self, network: VideoNetwork, device: str) -> None:
        self.device = device
        self._network = network
        self.tile_voxels, self.max_batch, self.half_precision = network.tile_voxels, 1, False
        if device != "cpu":
            fitting = int(_GPU_MEMORY_SHARE * free_gpu_bytes(device) / network.gpu_bytes_per_voxel)
            self.tile_voxels = min(_GPU_TILE_FACTOR * network.tile_voxels, fitting)
            self.max_batch, self.half_precision = _MAX_GPU_BATCH, True

    def solve_all(self, snapshots: Iterable[Snapshot]) -> Iterator[Solution]:
        with reusing_memory():
            if not self._network.self_scaling:
                yield from map(Solution, self._solve_in_batches(snapshots))
                return
            scales: deque[Scale] = deque()

            def scaled(snapshot: Snapshot) -> Snapshot:
                scales.append(own_scale(snapshot))
                return scales[-1].applied_to(snapshot)

            for frames in self._solve_in_batches(map(scaled, snapshots)):
                yield Solution(scales.popleft().undone(frames))

    def _solve_in_batches(self, snapshots: Iterable[Snapshot]) -> Iterator[Floats]:
        """Each batch is launched before the last one's frames are collected."""
        source = iter(snapshots)
        collect: Callable[[], list[Floats]] = list
        for first in source:
            room = min(self.max_batch, self.tile_voxels // first.mask.size)
            if room < 2 or (first.bayer and not self._network.takes_mosaics):
                yield from chain(collect(), [self._solve(first)])
                collect = list
            else:
                launched = self._launch_batch([first, *islice(source, room - 1)])
                yield from collect()
                collect = launched
        yield from collect()

    def _launch_batch(self, batch: list[Snapshot]) -> Callable[[], list[Floats]]:
        inside = self._inside(batch[0])
        try:
            collect = self._launch([self._padded(snapshot) for snapshot in batch], self.half_precision)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            self.max_batch = len(batch) // 2
            return lambda: [self._solve(snapshot) for snapshot in batch]
        return lambda: [np.array(frames[:, *inside]) for frames in collect()]

    def _launch(self, batch: list[Snapshot], half: bool) -> Callable[[], Floats]:
        """Queue the work, and return what waits for its frames."""
        half = half and all(np.abs(each.meas).max() < _BRIGHTEST_FOR_HALF * len(each.mask) for each in batch)
        with torch.inference_mode(), torch.autocast(torch.device(self.device).type, torch.float16, enabled=half):
            inputs = network_inputs([Run.alone(each) for each in batch], self._network.architecture.follows_motion).to(
                self.device
            )
            frames = self._network(inputs).to("cpu", non_blocking=True)
        copied = None if self.device == "cpu" else torch.cuda.current_stream(self.device).record_event()

        def collect() -> Floats:
            if copied:
                copied.synchronize()
            if half and not np.isfinite(frames.numpy()).all():
                return np.concatenate([self._launch([snapshot], half=False)() for snapshot in batch])
            return frames.numpy()

        return collect

    @staticmethod
    def _inside(snapshot: Snapshot) -> Window:
        """Where the snapshot lies once it is padded. A row or column in front turns any Bayer order into RGGB."""
        height, width = snapshot.meas.shape
        top, left = bayer.red_site(snapshot.bayer) if snapshot.bayer else (0, 0)
        return slice(top, top + height), slice(left, left + width)

    def _padded(self, snapshot: Snapshot) -> Snapshot:
        """Reflection keeps each pixel's colour, and a reflected capture is a true capture of the reflected scene."""
        margins = [(span.start, -span.stop % self._network.side_multiple) for span in self._inside(snapshot)]
        if not np.any(margins):
            return snapshot
        padded = snapshot.with_images(lambda images: np.pad(images, [(0, 0)] * (images.ndim - 2) + margins, "reflect"))
        return replace(padded, bayer=snapshot.bayer and "RGGB")

    def _solve(self, snapshot: Snapshot) -> Floats:
        if snapshot.bayer and not self._network.takes_mosaics:
            mosaics = bayer.merge([self._solve(plane) for plane in snapshot.colour_planes()], snapshot.bayer)
            return bayer.demosaic(mosaics, snapshot.bayer)
        padded = self._padded(snapshot)

        def solve_whole(tile: Snapshot) -> Floats:
            return self._launch([tile], self.half_precision)()[0]

        def solve_tile(window: Window) -> Floats:
            tile = padded.with_images(itemgetter((..., *window)))
            return solve_whole(tile)

        shape = padded.mask.shape + ((3,) if padded.bayer else ())
        multiple = max(_TILE_MULTIPLE, self._network.side_multiple)
        while True:
            side = max(_MIN_TILE_SIDE, int((self.tile_voxels / shape[0]) ** 0.5) // multiple * multiple)
            longest = side if padded.mask.size > self.tile_voxels else max(shape[1:3])
            try:
                frames = solve_in_tiles(solve_tile, shape, longest, _OVERLAP, self._network.side_multiple)
                return as_floats(frames[:, *self._inside(snapshot)])
            except RuntimeError as error:
                if side == _MIN_TILE_SIDE or not is_out_of_memory(error):
                    raise
                self.tile_voxels = min(self.tile_voxels, padded.mask.size) // 4
