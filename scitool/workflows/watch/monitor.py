"""Reading the gauges on a thread of its own, so that the snapshots never wait for them."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from scitool.calibration.gauges import read_mask, sharpness
from scitool.camera.capture import Capture
from scitool.pipeline.stream import Solved
from scitool.viewer.live import Live

_LEAST_PAUSE_SECONDS = 0.2
_READING_SHARE = 0.25  # Of one core, at most.


@dataclass(frozen=True)
class GaugeInput:
    """The gauges read one of these: a snapshot that has just gone to the page."""

    capture: Capture  # Of that snapshot alone, with the mask as it was calibrated.
    solved: Solved
    delay_seconds: float


class Monitor:
    """The monitor reads the gauges from the `newest` snapshot, and skips any that it was too slow for."""

    def __init__(self, live: Live) -> None:
        self._live = live
        self.newest: GaugeInput | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Read the gauges on another thread for the length of the block."""
        ended = threading.Event()

        def run() -> None:
            last, pause = None, 0.0
            while not ended.wait(pause):
                started, shown = time.monotonic(), self.newest
                if shown and shown is not last:
                    self._read(last := shown)
                pause = max(_LEAST_PAUSE_SECONDS, (time.monotonic() - started) * (1 / _READING_SHARE - 1))

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _read(self, shown: GaugeInput) -> None:
        mask = read_mask(shown.capture)
        at, statistics = mask.alignment, shown.solved.statistics
        reading = {
            "fit": mask.fit,
            "rows": at.rows if at else None,
            "columns": at.columns if at else None,
            "degrees": math.degrees(at.turn) if at else None,
            "sharpness": sharpness(shown.solved.frames),
            "saturated": max(statistics.saturated / math.prod(shown.capture.raw.size), statistics.clipped_share),
            "delay": shown.delay_seconds,
        }
        self._live.add_reading(
            {key: float(each) if each is not None and np.isfinite(each) else None for key, each in reading.items()}
        )
