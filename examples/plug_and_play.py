"""A method of your own: plug-and-play GAP, with any denoiser between projections. Put it in the table with:

scitool simulate
scitool compare raw.mat --mask mask.mat --method gap-tv --method examples/plug_and_play.py:solve
"""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

import scitool

STRENGTHS = np.geomspace(0.15, 0.02, 20)  # One for each iteration, from coarse to fine.


def denoise(frames: np.ndarray, strength: float) -> np.ndarray:
    """A little smoothing over time, then a bilateral filter. A trained network would go here."""
    frames = gaussian_filter1d(frames, 0.7, axis=0)
    return np.stack([cv2.bilateralFilter(frame, 3, strength, 1.5) for frame in frames])


def solve(meas: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """One snapshot, (H, W), and its mask, (B, H, W), to (B, H, W). White is 1."""
    operator = scitool.Operator(mask)  # It takes PyTorch tensors too.
    still = cv2.blur(meas, (3, 3)) / cv2.blur(mask.sum(0), (3, 3)).clip(1e-3)
    frames = operator.project(np.broadcast_to(still, mask.shape), meas)
    for strength in STRENGTHS:
        frames = operator.project(denoise(frames, strength), meas)
    return frames
