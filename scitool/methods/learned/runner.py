"""Running a video network on snapshots of any size, count and Bayer order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from operator import itemgetter

import numpy as np
import torch

from scitool.camera import bayer
from scitool.core.allocator import reusing_memory
from scitool.core.arrays import Floats, as_floats
from scitool.core.devices import free_gpu_bytes, without_tf32
from scitool.core.errors import is_out_of_memory
from scitool.core.threads import brief_spinning
from scitool.methods.learned.cuts import with_gaps_from_data
from scitool.methods.learned.inputs import network_inputs
from scitool.methods.learned.network import VideoNetwork
from scitool.methods.learned.runs import Run, adjacent_groups
from scitool.methods.learned.tiling import Window, solve_in_tiles
from scitool.methods.method import Snapshot, Solution
from scitool.methods.own_scale import Scale, own_scale

_OVERLAP = 32
_MIN_TILE_SIDE = 3 * _OVERLAP
_TILE_MULTIPLE = 4
_RUN_TILE_FACTOR = 3.125  # On a CPU, a run's tiles may be this much larger: 50 frames of 256x256 are then one.
_GPU_TILE_FACTOR = 8
_GPU_MEMORY_SHARE = 0.7  # Of what is free. Two batches overlap, and the allocator leaves gaps.
_MAX_GPU_BATCH = 16
_BRIGHTEST_FOR_HALF = 8  # Times white. A network's features grow with its input, and float16 ends at 65,504.


class Learned:
    """Solves snapshots with a network, large ones in tiles. A GPU takes small ones in batches and half precision."""

    def __init__(self, network: VideoNetwork, device: str) -> None:
        self.device = device
        self._network = network
        self.tile_voxels, self.max_batch, self.half_precision = network.tile_voxels, 1, False
        if device != "cpu":
            fitting = int(_GPU_MEMORY_SHARE * free_gpu_bytes(device) / network.gpu_bytes_per_voxel)
            self.tile_voxels = min(_GPU_TILE_FACTOR * network.tile_voxels, fitting)
            self.max_batch, self.half_precision = _MAX_GPU_BATCH, True

    def solve_all(self, snapshots: Iterable[Snapshot]) -> Iterator[Solution]:
        """Yield each snapshot's frames in turn."""
        scales: deque[Scale | None] = deque()

        def runs() -> Iterator[Run]:
            for run, scale in self._runs(snapshots):
                scales.append(scale)
                yield run

        with reusing_memory():
            for solved in self._solve_in_batches(runs()):
                scale = scales.popleft()
                while solved:  # So that none is held here once it has been handed on.
                    yield Solution(scale.undone(solved.pop(0)) if scale else solved.pop(0))

    def _runs(self, snapshots: Iterable[Snapshot]) -> Iterator[tuple[Run, Scale | None]]:
        """Yield the runs that the network is to see, each with the scale that leads back from its units."""
        if not self._network.self_scaling:
            yield from ((Run.alone(each), None) for each in snapshots)
            return
        for group in adjacent_groups(snapshots) if self._network.joins_snapshots else ([each] for each in snapshots):
            ranges = [own_scale(each) for each in group]
            for part in adjacent_groups(with_gaps_from_data(group, ranges)):
                yield Run.scaled(part, ranges[: len(part)])
                del ranges[: len(part)]

    def _solve_in_batches(self, runs: Iterable[Run]) -> Iterator[list[Floats]]:
        """Yield each run's frames, snapshot by snapshot. Each batch is launched before the last one is collected."""
        collect: Callable[[], list[list[Floats]]] = list
        for batch in self._batches(runs):
            launched = self._launch_batch(batch) if self._room_for(batch[0]) > 1 else None
            yield from collect()
            collect = launched or list
            if not launched:
                yield from map(self._solve, batch)
        yield from collect()

    def _batches(self, runs: Iterable[Run]) -> Iterator[list[Run]]:
        batch: list[Run] = []
        for run in runs:
            if batch and run.voxels != batch[0].voxels:
                yield batch
                batch = []
            batch.append(run)
            if len(batch) >= self._room_for(run):
                yield batch
                batch = []
        if batch:
            yield batch

    def _room_for(self, run: Run) -> int:
        """Return how many such runs fit in a batch."""
        by_planes = run.snapshots[0].bayer and not self._network.takes_mosaics
        return 1 if by_planes else min(self.max_batch, self.tile_voxels // run.voxels)

    def _launch_batch(self, batch: list[Run]) -> Callable[[], list[list[Floats]]] | None:
        inside = self._inside(batch[0])
        try:
            collect = self._launch([self._padded(run) for run in batch], self.half_precision)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            self.max_batch = len(batch) // 2
            return None
        return lambda: [[np.array(frames[:, *inside]) for frames in run] for run in collect()]

    def _launch(self, batch: list[Run], half: bool) -> Callable[[], Floats]:
        """Queue the work, and return a function that waits for its frames, (runs, snapshots, B, H, W[, 3])."""
        snapshots = [each for run in batch for each in run.snapshots]
        half = half and all(np.abs(each.meas).max() < _BRIGHTEST_FOR_HALF * len(each.mask) for each in snapshots)
        kind = torch.device(self.device).type
        with (
            torch.inference_mode(),
            torch.autocast(kind, torch.float16, enabled=half),
            without_tf32(self.device),
            brief_spinning(),
        ):
            inputs = network_inputs(batch, self._network.architecture.follows_motion).to(self.device)
            frames = self._network(inputs).unflatten(0, (len(batch), -1)).to("cpu", non_blocking=True)
        copied = None if self.device == "cpu" else torch.cuda.current_stream(self.device).record_event()

        def collect() -> Floats:
            if copied:
                copied.synchronize()
            if half and not np.isfinite(frames.numpy()).all():
                return np.concatenate([self._launch([run], half=False)() for run in batch])
            return frames.numpy()

        return collect

    @staticmethod
    def _inside(run: Run) -> Window:
        """Return where the picture lies once it is padded. A row or column in front turns any Bayer order into RGGB."""
        (height, width), order = run.snapshots[0].meas.shape, run.snapshots[0].bayer
        top, left = bayer.red_site(order) if order else (0, 0)
        return slice(top, top + height), slice(left, left + width)

    def _padded(self, run: Run, window: Window = np.s_[:, :]) -> Run:
        """Return a window of the padded run.

        The margin is dead pixels. Older and published weights get a reflection, which keeps each pixel's colour, but
        turns the scene's motion round and so costs up to 2 dB on a small picture.
        """
        margins = [(span.start, -span.stop % self._network.side_multiple) for span in self._inside(run)]
        if not np.any(margins):
            return run.with_images(itemgetter((..., *window)))
        sides = list(zip(run.snapshots[0].meas.shape, margins, window, strict=True))
        rows, columns = (np.pad(np.arange(length), margin, "reflect")[span] for length, margin, span in sides)
        is_inside = np.outer(*(np.pad(np.ones(length, bool), margin)[span] for length, margin, span in sides))
        is_kept = is_inside if self._network.joins_snapshots else True
        padded = run.with_images(lambda images: images.take(rows, -2).take(columns, -1) * is_kept)
        return replace(padded, snapshots=[replace(each, bayer=each.bayer and "RGGB") for each in padded.snapshots])

    def _solve(self, run: Run) -> list[Floats]:
        order = run.snapshots[0].bayer
        if order and not self._network.takes_mosaics:
            planes = zip(*(each.colour_planes() for each in run.snapshots), strict=True)
            solved = zip(*(self._solve(replace(run, snapshots=each)) for each in planes), strict=True)
            return [bayer.demosaic(bayer.merge(list(each), order), order) for each in solved]
        inside = self._inside(run)
        size = [span.stop + -span.stop % self._network.side_multiple for span in inside]
        shape = (len(run.snapshots) * len(run.snapshots[0].mask), *size, *([3] if order else []))

        def solve_tile(window: Window) -> Floats:
            frames = self._launch([self._padded(run, window)], self.half_precision)()
            return frames.reshape(-1, *frames.shape[3:])

        multiple, voxels = max(_TILE_MULTIPLE, self._network.side_multiple), int(np.prod(shape[:3]))
        while True:
            room = self.tile_voxels * (min(len(run.snapshots), _RUN_TILE_FACTOR) if self.device == "cpu" else 1)
            side = max(_MIN_TILE_SIDE, int((room / shape[0]) ** 0.5) // multiple * multiple)
            try:
                longest = side if voxels > room else max(size)
                frames = solve_in_tiles(solve_tile, shape, longest, _OVERLAP, self._network.side_multiple)
                return [as_floats(each[:, *inside]) for each in np.split(frames, len(run.snapshots))]
            except RuntimeError as error:
                if side == _MIN_TILE_SIDE or not is_out_of_memory(error):
                    raise
                self.tile_voxels = min(self.tile_voxels, voxels) // 4
