"""What the layers are shown. Each factor brings its view's spread near 1/2 at the contrast of everyday video."""

from typing import NamedTuple

from torch import Tensor

from scitool.methods.learned.inputs import Projection

MOTION, FLICKER, CORRECTION = 4, 8, 16
_UNEXPLAINED, _DOUBT = 8, 4
STILL_DETAIL, COLOUR_DETAIL = 2, 4
# At the usual contrast. Where a blank place is matched to a flash, any more would blow up, or leave a ghost of it.
NEIGHBOUR_LIMIT = 0.375


def context_views(projection: Projection, still: Tensor, gain: Tensor | float = 1) -> list[Tensor]:
    """Return the views that all frames share: what a still scene leaves unexplained, the coverage, and the noise."""
    exposure, coverage = projection.mask.sum(1, keepdim=True), projection.coverage()
    unexplained = (projection.meas - exposure * still) / (
        exposure.clamp(min=0) + 0.5
    )  # An interpolated mask can dip below 0.
    return [
        _UNEXPLAINED * gain * unexplained,
        2 * coverage - 1,
        noise_view(projection),
    ]


def noise_view(projection: Projection) -> Tensor:
    """Return how much of the measurement's noise reaches each pixel's frames, on a compressed scale."""
    return _DOUBT * (projection.variance.sqrt() * projection.coverage()).sqrt()


class StageInput(NamedTuple):
    """The images that a stage looks at, each (N, B or 1, H, W)."""

    frames: Tensor
    still: Tensor
    correction: Tensor  # What the measurement last changed in the frames.
    openness: Tensor  # The mask less a half.
    neighbours: list[Tensor]  # How the frames before and after differ from each, or none.
    gain: Tensor | float = 1

    def of_snapshot(self, number: int) -> "StageInput":
        """Return the images of one snapshot in the batch."""
        frames, still, correction, openness, *neighbours = (
            each[number : number + 1] for each in (*self[:4], *self.neighbours)
        )
        gain = self.gain[number : number + 1] if isinstance(self.gain, Tensor) else self.gain
        return StageInput(frames, still, correction, openness, neighbours, gain)

    def views(self) -> list[Tensor]:
        """Return the images as the stage's first layer sees them."""
        return [
            MOTION * self.gain * (self.frames - self.still),
            FLICKER * self.gain * (self.frames - self.frames.mean(1, keepdim=True)),
            CORRECTION * self.gain * self.correction,
            self.openness,
            *(CORRECTION * self.gain * each for each in self.neighbours),
        ]
