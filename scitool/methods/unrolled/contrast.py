"""A scene's local level and contrast. Layers see it with both taken out, so a faint scene is solved as a vivid one."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from scitool.methods.unrolled.links import enlarged

_USUAL_CONTRAST = 0.08  # Of everyday video, on a scale of 0 to 1.
_LEAST_CONTRAST = 0.012  # Blank areas are not blown up further.


class Contrast(NamedTuple):
    """Each is the same in all frames."""

    level: Tensor  # (N, 1, H, W), the local mean of each pixel's own colour
    cell_gain: Tensor  # (N, 1, H/2, W/2), which brings differences to the usual contrast

    @classmethod
    def of(cls, frames: Tensor, still: Tensor, variance: Tensor, is_mosaic: bool) -> "Contrast":
        """`variance` is that of the frames' noise."""
        if is_mosaic:
            level = functional.pixel_shuffle(_surroundings(functional.pixel_unshuffle(still, 2)), 2)
        else:
            level = enlarged(_surroundings(functional.avg_pool2d(still, 2)), 2)
        spread = (frames - level).square().mean(1, keepdim=True) + variance
        return cls(
            level, _USUAL_CONTRAST * (_surroundings(functional.avg_pool2d(spread, 2)) + _LEAST_CONTRAST**2).rsqrt()
        )


def _surroundings(cells: Tensor) -> Tensor:
    """A smooth mean over about 16 pixels each way, for (N, C, H/2, W/2)."""
    small = functional.avg_pool2d(cells, 2)
    for _ in range(2):
        small = functional.avg_pool2d(small, 3, 1, 1, count_include_pad=False)
    return functional.interpolate(small, scale_factor=2, mode="bilinear")
