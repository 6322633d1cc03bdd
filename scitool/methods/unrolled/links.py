"""Links from each pixel to the same point of the scene in the three frames before and after, and a solve along them.

Frames are (N, B, H, W), with sides that are multiples of 4. Shifts are (N, B, 6, 2, H/4, W/4): how far right and down
each 4x4 block lies in the frames `REACH` away. A link that leaves the snapshot or the picture counts for nothing.
This is plain PyTorch. `links_on_cpu.py` and `links_on_gpu.py` do the same with kernels, and tests hold them equal.
"""

from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from scitool.core.devices import constant

REACH = (-1, 1, -2, 2, -3, 3)
LINKS = len(REACH) + 2  # The last two lead to the pixel on the right and to the one below.
OVERHANG = 2  # A block that lands more pixels than this outside the picture has no link.
SHARPNESS = -0.75  # Of Keys' cubic, as in OpenCV and PyTorch.
BLOCK = 4


class BlockSums(NamedTuple):
    """Sums over each block, (N, B, 6, H/4, W/4), of products of the gradient (x, y) and a link's difference (t)."""

    xx: Tensor
    xy: Tensor
    yy: Tensor
    xt: Tensor
    yt: Tensor
    tt: Tensor
    linked: Tensor  # 1 or 0.


class Problem(NamedTuple):
    """Frames x that stay near a proposal, agree along their links, and give the measurement."""

    start: Tensor  # (N, B, H, W)
    proposal: Tensor  # (N, B, H, W)
    anchor: Tensor  # (N, B, H, W), how firmly each pixel holds to the proposal
    weights: Tensor  # (N, B, LINKS, H/2, W/2), one for each 2x2 cell
    inverse_energy: Tensor  # (N, 1, H, W), 1 / (sum(M^2) + d)
    steps: Tensor  # One for each iteration.
    momenta: Tensor
    meas: Tensor  # (N, 1, H, W)
    mask: Tensor  # (N, B, H, W)


class _Warp(NamedTuple):
    """One link of every block: the 7x7 pixels that it reads, and the 4x7 matrices that interpolate them."""

    places: Tensor
    down: Tensor
    across: Tensor
    linked: Tensor  # (N, B, H/4, W/4, 1, 1)


class Links:
    """The links that one set of shifts gives."""

    def __init__(self, shifts: Tensor) -> None:
        self.shifts = shifts

    def differences(self, frames: Tensor) -> list[Tensor]:
        """The frame before and the frame after, moved onto each frame, less that frame."""
        return [self._difference(frames, link) for link in (0, 1)]

    def block_sums(self, frames: Tensor) -> BlockSums:
        padded = functional.pad(frames, (1, 1, 1, 1), mode="replicate")
        x = (padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]) / 2
        y = (padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]) / 2
        x, y, (t, linked) = x[:, :, None], y[:, :, None], self._along_all(frames)
        products = x * x, x * y, y * y, x * t, y * t, t * t
        xx, xy, yy, xt, yt, tt = (_summed(each) * linked for each in products)
        return BlockSums(xx, xy, yy, xt, yt, tt, linked)

    def mismatches(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """`tt` and `linked` of the block sums."""
        differences, linked = self._along_all(frames)
        return _summed(differences.square()), linked

    def loads(self, in_time: Tensor, in_space: Tensor) -> tuple[Tensor, Tensor]:
        """The weight that meets at each link's busier end, and at each block, in the iterations of its side.

        `in_time` is each block's mean weight for each link, and `in_space` the sum of those of its two others.
        """
        batch, count, links, rows, columns = in_time.shape
        along = partial(torch.arange, device=in_time.device)
        frame = (along(count)[:, None] + constant(REACH, in_time.device)).clamp(0, count - 1)
        plane = 2 * (frame + count * along(batch).view(-1, 1, 1)) + along(links) % 2
        # The first of the four blocks that each link lands on, and the shares of those after it.
        x = (along(columns) + self.shifts[:, :, :, 0].nan_to_num() / BLOCK).clamp(0, columns - 1)
        y = (along(rows)[:, None] + self.shifts[:, :, :, 1].nan_to_num() / BLOCK).clamp(0, rows - 1)
        corner = ((plane[..., None, None] * (rows + 1) + y.long()) * (columns + 1) + x.long()).flatten()
        load = functional.pad(in_time.unflatten(2, (-1, 2)).sum(2) + 2 * in_space, (0, 1, 0, 1))
        for down, row_share in ((0, 1 - y.frac()), (columns + 1, y.frac())):
            for right, column_share in ((0, 1 - x.frac()), (1, x.frac())):
                load.view(-1).index_add_(0, corner + down + right, (in_time * row_share * column_share).flatten())
        at_end = functional.max_pool2d(functional.pad(load.flatten(1, 2), (0, 1, 0, 1)), 2, 1).take(corner)
        at_start = load[..., :-1, :-1]
        busier = torch.maximum(at_start.repeat(1, 1, links // 2, 1, 1), at_end.view(in_time.shape))
        return busier, at_start.amax(2, keepdim=True)

    def solve(self, problem: Problem) -> Tensor:
        """Projected gradient descent with momentum. Links back and forth say much the same, so they take turns."""
        frames = previous = problem.start
        in_time, in_space = problem.weights.split([len(REACH), LINKS - len(REACH)], 2)
        weights = [enlarged(torch.cat([in_time[:, :, side::2], in_space], 2), 2) for side in (0, 1)]
        for number, (step, momentum) in enumerate(zip(problem.steps, problem.momenta, strict=True)):
            moved = frames + problem.anchor * (problem.proposal - frames) + momentum * (frames - previous)
            moved = moved - step * self._tension(frames, weights[number % 2], side=number % 2)
            residual = problem.meas - (problem.mask * moved).sum(1, keepdim=True)
            previous, frames = frames, moved + problem.mask * (residual * problem.inverse_energy)
        return frames

    def _tension(self, frames: Tensor, weights: Tensor, side: int) -> Tensor:
        """The gradient of sum(weight * difference^2) / 2, over the links to one side in time and those in space."""
        across = weights[:, :, -2, :, :-1] * frames.diff(dim=3)
        down = weights[:, :, -1, :-1] * frames.diff(dim=2)
        total = -functional.pad(across, (1, 1)).diff(dim=3) - functional.pad(down, (0, 0, 1, 1)).diff(dim=2)
        for link in range(side, len(REACH), 2):
            force, warp = weights[:, :, link // 2] * self._difference(frames, link), self._warps[link]
            spread = warp.down.mT @ _blocks(force) @ warp.across
            total = total.flatten().index_add(0, warp.places.flatten(), spread.flatten()).view(frames.shape) - force
        return total

    def _along_all(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Each link's difference, (N, B, 6, H, W), and which blocks have that link."""
        differences = [self._difference(frames, link) for link in range(len(REACH))]
        return torch.stack(differences, 2), torch.stack([each.linked[..., 0, 0] for each in self._warps], 2)

    def _difference(self, frames: Tensor, link: int) -> Tensor:
        warp = self._warps[link]
        moved = warp.down @ frames.take(warp.places) @ warp.across.mT
        return ((moved - _blocks(frames)) * warp.linked).transpose(-3, -2).reshape(frames.shape)

    @cached_property
    def _warps(self) -> list[_Warp]:
        batch, count, _, _, rows, columns = self.shifts.shape
        frame = torch.arange(batch * count, device=self.shifts.device).view(batch, count, 1, 1, 1, 1)
        lefts, tops = (BLOCK * torch.arange(length, device=frame.device) for length in (columns, rows))
        warps = []
        for shift, reach in zip(self.shifts.unbind(2), REACH, strict=True):
            x, across, x_inside = _along(lefts + shift[:, :, 0], BLOCK * columns)
            y, down, y_inside = _along(tops[:, None] + shift[:, :, 1], BLOCK * rows)
            exists = (frame % count + reach >= 0) & (frame % count + reach < count)
            places = ((frame + reach * exists) * BLOCK * rows + y[..., None]) * BLOCK * columns + x[..., None, :]
            warps.append(_Warp(places, down, across, (exists & (x_inside & y_inside)[..., None, None]).float()))
        return warps


def _along(landing: Tensor, length: int) -> tuple[Tensor, Tensor, Tensor]:
    """For one axis: the 7 pixels that a block reads, its 4x7 interpolation matrix, and whether it is in the picture."""
    read = landing.floor()[..., None] + torch.arange(-1, BLOCK + 2, device=landing.device)
    wanted = landing[..., None] + torch.arange(BLOCK, device=landing.device)
    gap = (wanted[..., None] - read[..., None, :]).abs().clamp(max=2)
    near = ((SHARPNESS + 2) * gap - (SHARPNESS + 3)) * gap * gap + 1
    matrix = torch.where(gap < 1, near, SHARPNESS * (gap - 1) * (gap - 2).square())
    return read.long().clamp(0, length - 1), matrix, (landing >= -OVERHANG) & (landing <= length - BLOCK + OVERHANG)


def _blocks(images: Tensor) -> Tensor:
    """(..., H, W) -> (..., H/4, W/4, 4, 4)."""
    return images.unflatten(-1, (-1, BLOCK)).unflatten(-3, (-1, BLOCK)).transpose(-3, -2)


def _summed(images: Tensor) -> Tensor:
    """Over each block of (N, B, K, H, W)."""
    return functional.avg_pool2d(images.flatten(1, 2), BLOCK, divisor_override=1).unflatten(1, images.shape[1:3])


def enlarged(images: Tensor, factor: int) -> Tensor:
    """Each value of (..., h, w) as a square of that many a side."""
    large = functional.interpolate(images.flatten(0, -3)[None], scale_factor=factor)
    return large.view(*images.shape[:-2], *large.shape[-2:])
