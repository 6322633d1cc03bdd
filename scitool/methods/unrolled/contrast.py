"""A scene's local level and contrast. Layers see it with both taken out, so a faint scene is solved as a vivid one."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from scitool.methods.unrolled.correspondences import enlarged

_USUAL_CONTRAST = 0.08  # Of everyday video, on a scale of 0 to 1.
_LEAST_CONTRAST = 0.012  # This is a share of the range. Blank areas are not blown up further.


class Contrast(NamedTuple):
    """A level and a gain for each place, which all frames of a snapshot share."""

    level: Tensor  # (N, 1, H, W), the local mean of each pixel's own colour
    cell_gain: Tensor  # (N, 1, H/2, W/2), which brings differences to the usual contrast
    is_mosaic: bool

    @classmethod
    def of(cls, frames: Tensor, still: Tensor, variance: Tensor, span: Tensor, is_mosaic: bool) -> "Contrast":
        """Measure them in (N, B, H, W), given the `variance` of the frames' noise and the `span` of each scene."""
        if is_mosaic:
            level = functional.pixel_shuffle(_surroundings(functional.pixel_unshuffle(still, 2)), 2)
        else:
            level = enlarged(_surroundings(functional.avg_pool2d(still, 2)), 2)
        spread = (frames - level).square().mean(1, keepdim=True) + variance
        least = (_LEAST_CONTRAST * span.view(-1, 1, 1, 1)).square()
        return cls(
            level, _USUAL_CONTRAST * (_surroundings(functional.avg_pool2d(spread, 2)) + least).rsqrt(), is_mosaic
        )


def _surroundings(cells: Tensor) -> Tensor:
    """Return a smooth mean over about 16 pixels each way, for (N, C, H/2, W/2)."""
    small = functional.avg_pool2d(cells, 2)
    for _ in range(2):
        small = functional.avg_pool2d(small, 3, 1, 1, count_include_pad=False)
    return functional.interpolate(small, scale_factor=2, mode="bilinear")
