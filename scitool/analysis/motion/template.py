"""A region's still picture: which directions of motion it shows, and each pixel as its neighbours predict it."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from scitool.analysis.motion.window import Patch, filtered
from scitool.core.arrays import Array, Floats, as_floats

_RING, _WIDEST_HOLE = 2, 4  # Pixels: the width of the predictor's ring, and the largest radius of its hole.
_MOST_PIXELS, _MOST_FRAMES = 2048, 8  # That the predictor is fitted to.
_MOST_ABSORBED = 0.8
_RELATED = 0.3  # A correlation between the patterns of two pixels, over that of a pixel with itself.
_SURE = 10  # Times the scatter of independent pixels. Neighbouring gradients are not independent.
_FAINTEST = 0.02  # The squared gradient along an edge, over that across it.
_DIFFERENCE, _OWN_LINE, _NEXT_LINES = np.array([-1, 0, 1]), np.array([1]), np.array([1, 0, 1])


class Template(NamedTuple):
    """A template is a region's still picture, less its mean, with all else that a fit must know of the region."""

    sharp: Floats
    predicted: Floats  # Each pixel from its neighbours alone.
    directions: Array  # In which motion shows.
    inside: Floats  # 1 at the region's own pixels.


def visible_directions(patches: list[Patch], inside: Floats) -> tuple[Array, int]:
    """Return the directions in which motion shows, as 0, 1 or 2 unit rows of (x, y), and the patch with most detail.

    Each gradient is taken twice, from different pixels, so that noise adds nothing to their product.
    """
    pictures, is_used = np.stack([each.time_average for each in patches]), inside > 0
    is_used[[0, -1]] = False
    own, beside = (
        np.stack([filtered(pictures, *pair)[:, is_used] for pair in ((_DIFFERENCE, lines), (lines, _DIFFERENCE))], 1)
        for lines in (_OWN_LINE, _NEXT_LINES)
    )
    tensors = own.astype(float) @ beside.swapaxes(1, 2)
    axes = np.linalg.eigh(tensors.sum(0) + tensors.sum(0).T)[1].T
    products = ((axes @ own) * (axes @ beside)).mean(0)
    strengths = products.sum(1)
    is_visible = strengths > np.maximum(_SURE * np.sqrt(np.square(products).sum(1)) / 3, _FAINTEST * strengths.max())
    return np.eye(2) if is_visible.all() else axes[is_visible], int(tensors.trace(0, 1, 2).argmax())


def sharpened(picture: Floats, shifts: Array) -> Floats:
    """Return the picture whose slopes give a vibration its true size, from the time average over these small shifts.

    For a sine wave, a linear fit takes for slope that of a picture with half the time average's blur.
    """
    spread = np.mean(shifts[:, :, None] * shifts[:, None], 0) if len(shifts) else np.zeros((2, 2))
    (xx, xy), (_, yy) = spread / 4
    kernel = np.array([[-xy / 2, -yy, xy / 2], [-xx, 1 + 2 * (xx + yy), -xx], [xy / 2, -yy, -xy / 2]])
    return as_floats(cv2.filter2D(picture, -1, kernel).reshape(picture.shape))


class Predictor:
    """A predictor gives each pixel of a picture from a ring of its neighbours, whose patterns are unrelated to its own.

    A picture that was fitted to a pixel has taken up that pixel's share of the motion, and would hide it.
    """

    def __init__(self, patch: Patch, inside: Floats) -> None:
        self._places = tuple(each[:: 1 + len(each) // _MOST_PIXELS] for each in np.nonzero(inside))
        changes = (patch.mask - patch.mask.mean(0))[:_MOST_FRAMES]
        changes -= changes.mean((1, 2), keepdims=True)
        own = self._related(changes, 0).max()
        for hole in range(_WIDEST_HOLE + 1):
            self._radius = hole + _RING
            is_related = self._related(changes, self._radius) >= _RELATED * own
            if not is_related.reshape(2 * self._radius + 1, -1).diagonal()[:_RING].any():
                break
        self._is_used = ~(is_related | is_related[::-1])
        self._is_used[[0, -1]] = True
        around = self._neighbourhoods(changes, self._radius)
        likeness = np.einsum("bp,bpq->q", around[..., around.shape[-1] // 2], around)
        self._likeness = likeness / (likeness[len(likeness) // 2] + 1e-30)
        self.absorbed = 0.0  # The share of a pixel's motion that the last kernel still took up, under a blurred mask.

    def __call__(self, picture: Floats) -> Floats:
        """Fit the kernel to this picture, and return the prediction."""
        around = self._neighbourhoods(picture[None], self._radius)[0]
        differences = (around - around[:, [around.shape[1] // 2]])[:, self._is_used].astype(float)
        products = differences.T @ differences
        products = products + products[::-1, ::-1]  # A lopsided kernel would move the picture.
        products += (1e-5 * products.trace() / len(products) + 1e-30) * np.eye(len(products))
        kernel = np.zeros(len(self._is_used))
        kernel[self._is_used] = np.linalg.solve(products, np.ones(len(products)))
        kernel /= kernel.sum()
        self.absorbed = float(np.clip(kernel @ self._likeness, 0, _MOST_ABSORBED))
        square = kernel.reshape(2 * self._radius + 1, -1)
        return as_floats(cv2.filter2D(picture, -1, square).reshape(picture.shape))

    def _related(self, patterns: Floats, radius: int) -> Array:
        """Return, for each neighbour, the largest covariance between any of its patterns and any of a pixel's own."""
        around = self._neighbourhoods(patterns, radius)
        return np.abs(around[..., around.shape[-1] // 2] @ around).max((0, 1))

    def _neighbourhoods(self, images: Floats, radius: int) -> Floats:
        rows, columns, channels = self._places
        padded, side = np.pad(images, ((0, 0), (radius,) * 2, (radius,) * 2, (0, 0)), "reflect"), 2 * radius + 1
        chosen = sliding_window_view(padded, (side, side), (1, 2))[:, rows, columns, channels]
        return chosen.reshape(len(images), -1, side**2)
