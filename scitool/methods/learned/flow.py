"""Optical flow inside a snapshot, and what each frame's neighbours look like along it.

Images are (N, B, H, W). A flow is (N, B, 2, H/4, W/4): pixels per frame, rightwards and downwards,
towards both neighbours alike. It is refined by Lucas-Kanade steps, and has no parameters and no gradient.
Older checkpoints use it throughout. The default uses only its helpers, for the first step of `unrolled/tracks.py`.
Stored weights depend on the constants here.
"""

import torch
from torch import Tensor
from torch.nn import functional

from scitool.core.devices import constant

_FLOW_STRIDE = 4
_PYRAMID = (4, 4, 2, 2)  # How far the frames are shrunk for each step of the first estimate.
_PULL_TO_REST = 1e-6  # Against squared gradients: blank areas stay still.
_INERTIA = 0.02  # Along an edge, where motion cannot be seen, the last estimate holds.
_MAX_SPEED = 12.0


@torch.no_grad()
def first_estimate(images: Tensor) -> Tensor:
    """Estimate the flow in (N, B, H, W) from nothing, from coarse to fine."""
    count, frames, height, width = images.shape
    flow = images.new_zeros(count, frames, 2, height // _FLOW_STRIDE, width // _FLOW_STRIDE)
    for shrink in _PYRAMID:
        small = functional.avg_pool2d(images, shrink)
        flow = refine(flow, small, *differences(small, flow, shrink), shrink)
    return flow


def _spread(flow: Tensor, size: torch.Size) -> Tensor:
    if flow.shape[3:] == size:
        return flow
    return functional.interpolate(flow.flatten(1, 2), size, mode="bilinear").unflatten(1, flow.shape[1:3])


def differences(images: Tensor, flow: Tensor, shrink: int = 1) -> tuple[Tensor, Tensor]:
    """Return the frame before and the frame after, moved onto each frame, less that frame. Ends give zero."""
    height, width = images.shape[2:]
    per_pixel = constant((2 / width, 2 / height), flow.device).view(2, 1, 1)
    speed = _spread(flow * per_pixel / shrink, images.shape[2:])
    rows, columns = ((2 * torch.arange(n, device=images.device) + 1) / n - 1 for n in (height, width))
    places = torch.stack(torch.meshgrid(columns, rows, indexing="xy"))

    def moved(source: Tensor, grid: Tensor) -> Tensor:
        batch, grid = source.flatten(0, 1)[:, None], grid.flatten(0, 1).movedim(1, -1)
        return functional.grid_sample(batch, grid, "bicubic", "border", align_corners=False).view(source.shape)

    earlier, later = images[:, :-1], images[:, 1:]
    return (
        functional.pad(moved(earlier, places - speed[:, 1:]) - later, (0, 0, 0, 0, 1, 0)),
        functional.pad(moved(later, places + speed[:, :-1]) - earlier, (0, 0, 0, 0, 0, 1)),
    )


def across_neighbours(before: Tensor, after: Tensor) -> Tensor:
    """Return the change over two frames. The first and the last have one neighbour, which counts twice."""
    change = after - before
    change[:, :: max(change.shape[1] - 1, 1)] *= 2
    return change


def smooth(values: Tensor, axis: int) -> Tensor:
    """Smooth along an axis by (1, 2, 1) / 4, with zeros outside."""
    last = values.shape[axis] - 1
    result = values / 2
    result.narrow(axis, 1, last).add_(values.narrow(axis, 0, last), alpha=0.25)
    result.narrow(axis, 0, last).add_(values.narrow(axis, 1, last), alpha=0.25)
    return result


@torch.no_grad()
def refine(flow: Tensor, images: Tensor, before: Tensor, after: Tensor, shrink: int = 1) -> Tensor:
    """Return the flow that best explains, in a small window of space and time, the differences that this one left."""
    padded = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    across, down = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    change = across_neighbours(before, after)
    products = ((across, across), (across, down), (down, down), (across, change), (down, change))
    xx, xy, yy, xt, yt = (functional.avg_pool2d(a * b, _FLOW_STRIDE // shrink) for a, b in products)
    u, v = flow.unbind(2)
    sums = torch.stack([xx, xy, yy, xx * u + xy * v - shrink * xt, xy * u + yy * v - shrink * yt])
    for axis in (2, 2, 3, 4):
        sums = smooth(sums, axis)
    xx, xy, yy, x_target, y_target = sums
    inertia = _INERTIA * (xx + yy)
    xx, yy = xx + inertia + 4 * _PULL_TO_REST, yy + inertia + 4 * _PULL_TO_REST
    x_target, y_target = x_target + inertia * u, y_target + inertia * v
    solved = torch.stack([yy * x_target - xy * y_target, xx * y_target - xy * x_target], 2)
    return (solved / (xx * yy - xy * xy)[:, :, None]).clamp(-_MAX_SPEED, _MAX_SPEED)
