"""A score that needs no truth: how well a method's frames predict pixels that were hidden from it."""

from dataclasses import replace

import numpy as np

from scitool.camera import bayer
from scitool.camera.forward import expose, left_out_pixels
from scitool.pipeline.diagnostics import Diagnostics
from scitool.pipeline.run import Pipeline
from scitool.pipeline.windows import Windows

_HIDDEN_SHARE = 0.03
_SNAPSHOTS = 4


def left_out_error(pipeline: Pipeline) -> tuple[float, Diagnostics]:
    """Solve a few snapshots with 3% of their pixels hidden, and return the error there with the run's diagnostics.

    The error is the root mean square of the prediction's error over that of the measurement. Noise sets a floor to it.
    """
    capture, stream = pipeline.capture, pipeline.stream
    camera, hidden = capture.camera, left_out_pixels(capture.raw.size, _HIDDEN_SHARE)
    blinded = replace(
        stream,
        camera=replace(camera, dead=hidden if camera.dead is None else hidden | camera.dead),
        windows=Windows(),  # Each snapshot is solved alone.
        deflicker=False,  # The frames must still give the measurement.
    )
    numbers, statistics = capture.sample(_SNAPSHOTS), []
    error = signal = 0.0
    for number in numbers:
        (solved,) = pipeline.executor.solve(blinded, capture.raw, range(number, number + 1))
        meas, mask, _ = pipeline.exposure(number)
        seen = bayer.to_mosaic(solved.frames, camera.bayer) if camera.bayer else solved.frames
        scored = hidden & mask.any(0)
        error += np.square((meas - expose(seen, mask))[scored], dtype=float).sum()
        signal += np.square(meas[scored], dtype=float).sum()
        statistics.append(solved.statistics)
    return float(error / signal) ** 0.5 if signal else 0.0, pipeline.diagnose(numbers, statistics)
