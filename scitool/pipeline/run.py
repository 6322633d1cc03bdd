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

from scitool.calibration.levels.estimate import estimate_levels
from scitool.camera.capture import Capture
from scitool.camera.stack import Stack
from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.methods import registry
from scitool.methods.method import MethodSettings
from scitool.pipeline.diagnostics import Diagnostics
from scitool.pipeline.preparation import PreparedCapture, prepare
from scitool.pipeline.settings import Settings
from scitool.pipeline.stream import Solved, Statistics, Stream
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
    `prepared` is that calibration, if another pipeline has already made it.
    """

    executor: Executor  # Set on entering.

    def __init__(self, capture: Capture, settings: Settings, prepared: PreparedCapture | None = None) -> None:
        self.capture, self.settings, self._prepared = capture, settings, prepared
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
    def prepared(self) -> PreparedCapture:
        """Return the capture with its rig corrected. The first use gives the warnings about the rig."""
        return self._prepared or prepare(self.capture, self.settings)

    @cached_property
    def stream(self) -> Stream:
        """Return what is done to each snapshot, with the capture's white value and noise settled."""
        capture, settings = self.prepared.capture, self.settings
        levels = estimate_levels(capture, settings.peak, settings.noise)
        if not levels.peak_is_given:
            levels = replace(levels, peak=self.method.white_for(levels.peak))
        alone = Stream(capture.camera, levels, settings.deflicker, self.method.warnings, Windows(), capture.timing)
        if not self.method.joins_snapshots:
            return alone
        return replace(alone, windows=Windows.for_snapshots(alone.snapshot_shape))

    def solve(self, numbers: range) -> Generator[Solved, None, None]:
        """Read the snapshots with these numbers, and yield their frames in order."""
        return self.executor.solve(self.stream, self.capture.raw, numbers)

    def moved_to(self, prepared: PreparedCapture) -> Self:
        """Return a pipeline for other snapshots of the same camera. It shares this one's loaded method."""
        moved = copy.copy(self)
        moved.capture, moved.prepared = prepared.capture, prepared
        vars(moved).pop("stream", None)  # So that the levels are estimated again.
        return moved

    def diagnose(self, numbers: Iterable[int], statistics: Sequence[Statistics]) -> Diagnostics:
        """Sum up the statistics of the solved snapshots with these numbers."""
        by_number = dict(zip(numbers, statistics, strict=True))
        return Diagnostics(by_number, self.settings, self.method, self.prepared, self.stream.levels)
