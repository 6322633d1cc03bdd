"""The GAP-TV that the field runs in Python."""

import numpy as np
from skimage.restoration import denoise_tv_chambolle

from scitool.core.arrays import Floats


def scikit_image_gap_tv(meas: Floats, mask: Floats) -> Floats:
    """40 accelerated iterations on a 0..1 scale, each denoising every frame."""
    exposure = mask.sum(0)
    exposure[exposure == 0] = 1
    frames, target = meas * mask, np.zeros_like(meas)
    for _ in range(40):
        predicted = (frames * mask).sum(0)
        target += meas - predicted
        frames = frames + mask * ((target - predicted) / exposure)
        frames = np.stack([denoise_tv_chambolle(frame, weight=0.1, max_num_iter=5) for frame in frames])
    return frames
