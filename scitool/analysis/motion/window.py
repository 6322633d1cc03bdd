"""The part of each snapshot that a region's motion is fitted to, and filters for images of it.

An image here is (H, W, C). A gray sensor has one channel, and a Bayer sensor one for each site of its 2x2 cell.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from scitool.camera.regions import Region
from scitool.core.arrays import Array, Floats, as_floats

_MARGIN = 4  # Pixels round the region, which the filters read.
_TAPS = np.arange(-4, 5)
_IS_OTHER_TAP = ~np.eye(len(_TAPS), dtype=bool)
_DENOMINATORS = np.prod(_TAPS[:, None] - _TAPS, 1, where=_IS_OTHER_TAP)


@dataclass(frozen=True)
class Patch:
    """A patch is one snapshot's measurement, (H, W, C), and mask, (B, H, W, C), within a window."""

    meas: Floats
    mask: Floats

    @cached_property
    def light(self) -> Floats:
        """Return sum(M) at each pixel."""
        return self.mask.sum(0)

    @cached_property
    def weights(self) -> Floats:
        """Return each pixel's relative inverse variance. Shot noise grows as the light, and texture as its square."""
        usual = float(self.light.mean()) + 1e-12
        return as_floats((self.light > 0) * usual**2 / ((self.light + usual / 4) * (self.light + usual)))

    @cached_property
    def time_average(self) -> Floats:
        """Return meas / sum(M). A pixel that got no light takes the value of its surroundings."""
        trace = 0.02 * float(self.light.mean()) + 1e-12
        around = blurred(self.meas, 1) / (blurred(self.light, 1) + 1e-3 * trace)
        return as_floats((self.meas + trace * around) / (self.light + trace))


class Window:
    """A window is the box round one region. `cell` is 2 on a Bayer sensor, and 1 on a gray one."""

    def __init__(self, region: Region, size: tuple[int, int], cell: int) -> None:
        places = np.divmod(region.pixels, size[1])
        self.cell = cell
        self._rows, self._columns = (
            slice(
                max(each.min() // cell - _MARGIN, 0) * cell, min(each.max() // cell + _MARGIN + 1, side // cell) * cell
            )
            for each, side in zip(places, size, strict=True)
        )
        is_inside = np.zeros(size, bool)
        is_inside[places] = True
        self.inside = self._cut(is_inside)  # 1 at the region's own pixels.

    def patch(self, meas: Floats, mask: Floats) -> Patch:
        """Cut the window out of a snapshot."""
        return Patch(self._cut(meas), self._cut(mask))

    def _cut(self, images: Array) -> Floats:
        part, sites = images[..., self._rows, self._columns], range(self.cell)
        planes = [part[..., row :: self.cell, column :: self.cell] for row in sites for column in sites]
        return as_floats(np.stack(planes, -1))


def filtered(images: Floats, across: Array, down: Array) -> Floats:
    """Correlate images with one kernel along x and another along y. Several images run into each other at the rim."""
    tall = images.reshape(-1, *images.shape[-2:])
    return as_floats(cv2.sepFilter2D(tall, -1, as_floats(across), as_floats(down)).reshape(images.shape))


def blurred(image: Floats, sigma: float) -> Floats:
    """Blur an image with a Gaussian of `sigma` pixels."""
    return as_floats(cv2.GaussianBlur(image, (0, 0), sigma).reshape(image.shape))


def moved_whole(image: Floats, shift: Array) -> Floats:
    """Move an image by the nearest whole pixels in x and y, with zeros where nothing arrives."""
    x, y = (round(each) for each in shift.tolist())
    if not (x or y):
        return image
    result, (height, width) = np.zeros_like(image), image.shape[:2]
    if abs(x) < width and abs(y) < height:
        source = image[max(-y, 0) : height - max(y, 0), max(-x, 0) : width - max(x, 0)]
        result[max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)] = source
    return result


def moved(image: Floats, shifts: Array) -> Floats:
    """Return a copy of the image moved by each of `shifts`, (B, 2).

    Lagrange interpolation moves a smooth picture by exactly what is asked. OpenCV's kernels are off by a tenth or more.
    """
    distances = (np.round(shifts) - shifts)[..., None, None] - _TAPS
    kernels = np.where(_IS_OTHER_TAP, distances, 1).prod(-1) / _DENOMINATORS
    return np.stack([moved_whole(filtered(image, *pair), each) for pair, each in zip(kernels, shifts, strict=True)])
