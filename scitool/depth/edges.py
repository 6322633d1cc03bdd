"""Drawing a map's edges onto its picture's. The encoder sees patches, so the decoder's map is soft and mottled.

This is an edge-avoiding a-trous filter (Dammertz and others, 2010). Its constants were chosen on validation pictures.
"""

import cv2
import numpy as np

from scitool.core.arrays import Array, Floats
from scitool.kernels.cpu.edge_filter import smooth_pairs

_REACHES = (32, 16, 8, 4, 2, 1)  # Pixels, at the network's input size.
_ALIKE_COLOUR, _ALIKE_LOG_DEPTH = 0.1, 0.15


def follow_edges(log_depth: Array, rgb: Floats) -> Array:
    """Return a log depth map in which each pixel is averaged with those near it in both colour and depth.

    `rgb` is the picture, from 0 to 1.
    """
    colours = np.ascontiguousarray(cv2.GaussianBlur(rgb, (3, 3), 0).transpose(2, 0, 1)) / np.float32(_ALIKE_COLOUR)
    smooth = np.ascontiguousarray(log_depth / _ALIKE_LOG_DEPTH, np.float32)
    for reach in _REACHES:
        smooth = smooth_pairs(smooth_pairs(smooth, colours, reach, 0), colours, 0, reach)
    return smooth * np.float32(_ALIKE_LOG_DEPTH)
