"""Reading the gauges on a thread of its own, so that the snapshots never wait for them."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from scitool.calibration.gauges import read_mask, sharpness
from scitool.core.arrays import Floats
from scitool.pipeline.stream import Solved
from scitool.viewer.live import Live
from scitool.workflows.watch.bench import Bench, capture_of

_LEAST_PAUSE_SECONDS = 0.2
_READING_SHARE = 0.25  # Of one core, at most.


@dataclass(frozen=True)
class Sight:
    """A snapshot that has just gone to the page."""

    bench: Bench
    number: int
    raw: Floats
    solved: Solved
    delay_seconds: float


class Monitor:
    """It reads only the `newest` sight."""

    def __init__(self, live: Live) -> None:
        self._live = live
        self.newest: Sight | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        ended = threading.Event()

        def run() -> None:
            last, pause = None, 0.0
            while not ended.wait(pause):
                started, sight = time.monotonic(), self.newest
                if sight and sight is not last:
                    self._read(last := sight)
                pause = max(_LEAST_PAUSE_SECONDS, (time.monotonic() - started) * (1 / _READING_SHARE - 1))

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _read(self, sight: Sight) -> None:
        mask = read_mask(capture_of([sight.raw], sight.number, sight.bench.camera))
        sight.bench.seen = at = mask.alignment
        statistics = sight.solved.statistics
        reading = {
            "fit": mask.fit,
            "rows": at.rows if at else None,
            "columns": at.columns if at else None,
            "degrees": math.degrees(at.turn) if at else None,
            "sharpness": sharpness(sight.solved.frames),
            "saturated": max(statistics.saturated / sight.raw.size, statistics.clipped_share),
            "delay": sight.delay_seconds,
        }
        self._live.add_reading(
            {key: float(each) if each is not None and np.isfinite(each) else None for key, each in reading.items()}
        )
