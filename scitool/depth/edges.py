"""Drawing a map's edges onto its picture's. The encoder sees patches, so the decoder's map is soft and mottled.

This is an edge-avoiding a-trous filter (Dammertz and others, 2010). Its constants were chosen on validation pictures.
"""

import cv2
import numpy as np

from scitool.core.arrays import Array, Floats

_REACHES = (32, 16, 8, 4, 2, 1)  # Pixels, at the network's input size.
_ALIKE_COLOUR, _ALIKE_LOG_DEPTH = 0.1, 0.15


def follow_edges(log_depth: Array, rgb: Floats) -> Array:
    """Return a log depth map in which each pixel is averaged with those near it in both colour and depth.

    `rgb` is the picture, from 0 to 1.
    """
    colours = np.ascontiguousarray(cv2.GaussianBlur(rgb, (3, 3), 0).transpose(2, 0, 1)) / np.float32(_ALIKE_COLOUR)
    for reach in _REACHES:
        for near, far in ((np.s_[..., :-reach, :], np.s_[..., reach:, :]), (np.s_[..., :-reach], np.s_[..., reach:])):
            colour_gap, gap = colours[far] - colours[near], log_depth[far] - log_depth[near]
            distance = np.einsum("chw,chw->hw", colour_gap, colour_gap) + np.square(gap / _ALIKE_LOG_DEPTH)
            weight = 1 / np.square(1 + distance)
            pull, total = np.zeros_like(log_depth), np.ones_like(log_depth)
            pull[near] += weight * gap
            pull[far] -= weight * gap
            total[near] += weight
            total[far] += weight
            log_depth = log_depth + pull / total
    return log_depth
