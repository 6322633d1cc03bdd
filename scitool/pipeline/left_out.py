"""A score that needs no truth: how well a method's frames predict pixels that were hidden from it."""

from dataclasses import replace

import numpy as np

from scitool.camera import bayer
from scitool.camera.forward import expose, left_out_pixels
from scitool.methods.method import Method
from scitool.pipeline.preparation import Preparation

_SHARE = 0.03
_SNAPSHOTS = 4


def left_out_error(preparation: Preparation, method: Method) -> float:
    """The root mean square of the prediction's error over that of the measurement. Noise sets a floor to it."""
    capture, pipeline = preparation.capture, preparation.pipeline
    camera, hidden = capture.camera, left_out_pixels(capture.raw.size, _SHARE)
    blinded = replace(
        pipeline,
        camera=replace(camera, dead=hidden if camera.dead is None else hidden | camera.dead),
        flicker="ignored" if pipeline.flicker == "ignored" else "kept",  # The frames must still give the measurement.
    )
    images = [(number, capture.raw.read(number, number + 1)[0]) for number in capture.sample(_SNAPSHOTS)]
    error = signal = 0.0
    for (number, raw), solved in zip(images, blinded.run(method, images), strict=True):
        meas, mask, _ = camera.correct(raw, number)
        seen = bayer.to_mosaic(solved.frames, camera.bayer) if camera.bayer else solved.frames
        scored = hidden & mask.any(0)
        error += np.square((meas - expose(seen, mask))[scored], dtype=float).sum()
        signal += np.square(meas[scored], dtype=float).sum()
    return float(error / signal) ** 0.5 if signal else 0.0
