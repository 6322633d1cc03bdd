"""Telling masks, measurements and ordinary frames apart by their fine detail, where names do not."""

import numpy as np

from scitool.camera.detail import correlation, detail
from scitool.camera.stack import Stack


def is_mask_like(stack: Stack) -> bool:
    """Return whether a stack looks like patterns: two-valued, or mostly fine detail that changes between images.

    A capture's snapshots all share their fine detail, which is the mask's.
    """
    if len(stack) < 2:
        return False
    first, last = stack.read(0, 1)[0], stack.read(len(stack) - 1)[0]
    if len(np.unique([first, last])) == 2:
        return True
    is_fine = detail(first).var() > 0.3 * first.var()
    return bool(is_fine) and correlation(detail(first), detail(last)) < 0.4


def is_modulated_by(meas: Stack, mask: Stack) -> bool:
    """Return whether a measurement carries the fine detail of the sum of a mask's patterns."""
    exposure = mask.read(0, 16).sum(0)
    return correlation(detail(meas.read(0, 1)[0]), detail(exposure)) > 0.2
