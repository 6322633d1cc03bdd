"""What the layers are shown. Each factor brings its view's spread near 1/2 at the contrast of everyday video."""

from typing import NamedTuple

from torch import Tensor

from scitool.methods.learned.inputs import Projection

MOTION, FLICKER, CORRECTION = 4, 8, 16
_UNEXPLAINED, _DOUBT = 8, 4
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


class Sight(NamedTuple):
    """What a stage has to go on."""

    frames: Tensor
    still: Tensor
    correction: Tensor  # What the measurement last changed in the frames.
    openness: Tensor  # The mask less a half.
    neighbours: list[Tensor]  # How the frames before and after differ from each, or none.
    gain: Tensor | float = 1

    def views(self) -> list[Tensor]:
        return [
            MOTION * self.gain * (self.frames - self.still),
            FLICKER * self.gain * (self.frames - self.frames.mean(1, keepdim=True)),
            CORRECTION * self.gain * self.correction,
            self.openness,
            *(CORRECTION * self.gain * each for each in self.neighbours),
        ]
