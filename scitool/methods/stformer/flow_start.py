"""GAP-TV's frames, smoothed along the optical flow. STFormer checkpoints whose input is `gap-tv-flow` start here.

Those stored weights depend on the constants.
"""

from torch import Tensor
from torch.nn import functional

from scitool.methods.learned import flow
from scitool.methods.learned.inputs import Projection

_ITERATIONS = 20
_MOMENTUM = 0.5
_TIME_STEP = 0.35
_MISMATCH = 0.02  # A neighbour whose local mean differs by more than this is probably something else.
_SPACE_STEP = 0.1
_EDGE = 0.005
_EDGE_PER_NOISE = 0.05
_HEAVY_NOISE = 0.003  # A variance per frame. Its term grows steeply, since a low estimate may be only texture.


def smooth_along_flow(frames: Tensor, projection: Projection) -> tuple[Tensor, Tensor, Tensor]:
    """Return smoother frames and their `flow.differences`, for a gray (N, B, H, W) with sides in fours."""
    velocity, earlier = flow.first_estimate(frames), frames
    edge = _EDGE + _EDGE_PER_NOISE * projection.variance.sqrt()
    edge = edge + (projection.variance / frames.shape[1] / _HEAVY_NOISE).square()
    for iteration in range(_ITERATIONS):
        earlier, frames = frames, frames + _MOMENTUM * (frames - earlier)
        before, after = flow.differences(frames, velocity)
        if iteration % 2 == 0:
            velocity = flow.refine(velocity, frames, before, after)
        frames = frames + before * _trust(before) + after * _trust(after)
        across, down = functional.pad(frames.diff(dim=3), (0, 1)), functional.pad(frames.diff(dim=2), (0, 0, 0, 1))
        flux = _SPACE_STEP * (1 + (across.square() + down.square()) / edge.square()).rsqrt()
        frames = frames + functional.pad(flux * across, (1, 0)).diff(dim=3)
        frames = frames + functional.pad(flux * down, (0, 0, 1, 0)).diff(dim=2)
        frames = frames + projection.correction(frames)
    return frames, *flow.differences(frames, velocity)


def _trust(difference: Tensor) -> Tensor:
    local_mean = functional.avg_pool2d(functional.avg_pool2d(difference, 2), 3, 1, 1)
    return functional.interpolate(_TIME_STEP / (1 + (local_mean / _MISMATCH).square()), scale_factor=2)
