"""What the layers are shown. Each factor brings its view's spread near 1/2 at the contrast of everyday video."""

from torch import Tensor

from scitool.reconstruction.learned.inputs import Projection

_MOTION, _FLICKER, _CORRECTION, _UNEXPLAINED, _DOUBT = 4, 8, 16, 8, 4
STILL_DETAIL, COLOUR_DETAIL = 2, 4


def context_views(projection: Projection, still: Tensor, gain: Tensor | float = 1) -> list[Tensor]:
    """One of each for all frames: what a still scene leaves unexplained, the mask's coverage, and the noise."""
    exposure, coverage = projection.mask.sum(1, keepdim=True), projection.coverage()
    unexplained = (projection.meas - exposure * still) / (
        exposure.clamp(min=0) + 0.5
    )  # An interpolated mask can dip below 0.
    return [
        _UNEXPLAINED * gain * unexplained,
        2 * coverage - 1,
        _DOUBT * (projection.variance.sqrt() * coverage).sqrt(),
    ]


def stage_views(
    frames: Tensor,
    still: Tensor,
    correction: Tensor,
    openness: Tensor,
    neighbours: list[Tensor],
    gain: Tensor | float = 1,
) -> list[Tensor]:
    """`correction` is what the measurement last changed in the frames, and `openness` is the mask less a half."""
    return [
        _MOTION * gain * (frames - still),
        _FLICKER * gain * (frames - frames.mean(1, keepdim=True)),
        _CORRECTION * gain * correction,
        openness,
        *(_CORRECTION * gain * each for each in neighbours),
    ]
