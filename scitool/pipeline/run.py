"""The entry to the pipeline: a capture and its settings go in, and each snapshot's frames come out.

with Pipeline(capture, settings) as pipeline:
    solved = list(pipeline.solve(numbers))
pipeline.diagnose(numbers, [each.statistics for each in solved]).warn()
"""

import copy
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol, Self

from scitool.camera.capture import Capture, Exposure
from scitool.camera.stack import Stack
from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.kernels.cpu import patch_fit, total_variation
from scitool.kernels.cpu.runtime.kernel import prepare
from scitool.methods import registry
from scitool.methods.method import MethodSettings
from scitool.pipeline.diagnostics import Diagnostics
from scitool.pipeline.settings import Settings
from scitool.pipeline.stream import Solved, Statistics, Stream
from scitool.pipeline.stretches import Stretch, corrections_of, find_stretches, main_stretch
from scitool.pipeline.windows import Windows


class Executor(Protocol):
    """An executor runs a method, either in this process or on a cluster."""

    @property
    def device(self) -> str | None:
        """Return the device that solves, or None if the method decides that for itself."""

    def describe(self) -> dict[str, Any]:
        """Return the method's settings as they are where it runs, for a result's record."""

    def solve(self, stream: Stream, raw: Stack, numbers: range) -> Generator[Solved, None, None]:
        """Read these snapshots from `raw`, and yield their frames in order."""


class LocalExecutor:
    """This executor runs a method in the calling process."""

    def __init__(self, settings: MethodSettings) -> None:
        self.method = settings.build()
        self.device = self.method.device
        self.describe = settings.describe

    def solve(self, stream: Stream, raw: Stack, numbers: range) -> Generator[Solved, None, None]:
        """Read these snapshots from `raw`, and yield their frames in order."""
        return stream.solve(self.method, raw, numbers)


class Pipeline:
    """A pipeline reconstructs one capture with one method. It knows nothing of where the frames go.

    Making one only chooses the method. Entering it loads the method or connects to the cluster. The rig is calibrated
    at first need, from the whole capture, so that any range of snapshots gives the frames of the full run.
    `stretches` are that calibration, if another pipeline has already made it.
    """

    executor: Executor  # Set on entering.

    def __init__(self, capture: Capture, settings: Settings, stretches: Sequence[Stretch] = ()) -> None:
        self.capture, self.settings, self._stretches = capture, settings, stretches
        # Checking any capture takes these two. On a first run, they compile while the method imports PyTorch.
        prepare([total_variation.solve_tiles, patch_fit.fit_patches])
        self.method = registry.choose(settings.method, settings.method_options, capture.camera)
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        if not (self.settings.scheduler or self.settings.workers):
            self.executor = LocalExecutor(self.method)
            return self
        try:
            from scitool.pipeline import cluster
        except ImportError:
            raise ScitoolError(
                f"{option('workers')} and {option('scheduler')} need Dask. Install it with: "
                'pip install "dask[distributed]" cryptography'
            ) from None
        with ExitStack() as resources:
            client = resources.enter_context(cluster.connect(self.settings.scheduler, self.settings.workers))
            self.executor = cluster.ClusterExecutor(client, self.method)
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @cached_property
    def stream(self) -> Stream:
        """Return what is done to each snapshot. The first use calibrates the rig, and gives the warnings about it."""
        return self.stream_for(self.capture, self._stretches or find_stretches(self.capture, self.settings))

    def stream_for(self, capture: Capture, stretches: Sequence[Stretch]) -> Stream:
        """Return a stream of this method and these settings, for any capture of the same camera."""
        camera, settings = capture.camera, self.settings
        alone = Stream(
            camera,
            list(map(self._with_own_white, stretches)),
            settings.deflicker,
            self.method.warnings,
            Windows(),
            capture.timing,
        )
        if not self.method.joins_snapshots:
            return alone
        return replace(alone, windows=Windows.for_snapshots(alone.snapshot_shape))

    def _with_own_white(self, stretch: Stretch) -> Stretch:
        """Return the stretch with an estimated white value changed to the one that this method wants."""
        levels = stretch.levels
        peak = levels.peak if levels.peak_is_given else self.method.white_for(levels.peak)
        return stretch if peak == levels.peak else replace(stretch, levels=replace(levels, peak=peak))

    @property
    def main_stretch(self) -> Stretch:
        """Return the stretch whose levels and corrections stand for the whole capture in a report."""
        return main_stretch(self.stream.stretches, len(self.capture))

    @property
    def corrections(self) -> list[str]:
        """Return what self-calibration corrected, in words."""
        return corrections_of(self.stream.stretches, len(self.capture))

    def exposure(self, number: int) -> Exposure:
        """Return one snapshot's measurement and mask, with the corrections that hold for it."""
        return self.stream.camera_at(number).correct(self.capture.raw.read(number, number + 1)[0], number)

    def solve(self, numbers: range) -> Generator[Solved, None, None]:
        """Read the snapshots with these numbers, and yield their frames in order."""
        return self.executor.solve(self.stream, self.capture.raw, numbers)

    def moved_to(self, capture: Capture, stretches: Sequence[Stretch]) -> Self:
        """Return a pipeline for another capture of the same camera. It shares this one's loaded method."""
        moved = copy.copy(self)
        moved.capture, moved.stream = capture, self.stream_for(capture, stretches)
        return moved

    def diagnose(self, numbers: Iterable[int], statistics: Sequence[Statistics]) -> Diagnostics:
        """Sum up the statistics of the solved snapshots with these numbers."""
        by_number = dict(zip(numbers, statistics, strict=True))
        return Diagnostics(by_number, self.settings, self.method, self.capture, self.stream)
