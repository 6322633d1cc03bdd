"""Correspondences between each pixel and the same point of the scene in nearby frames, and a solve along them.

Frames are (runs, T, H, W), with sides that are multiples of 4. Shifts are (runs, T, 6, 2, H/4, W/4): how far right and
down each 4x4 block lies in the frames `REACH` away. A block that leaves the run or the picture has no match there.
This is plain PyTorch. `with_kernels` swaps in faster code, and tests hold the two equal.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from scitool.core.devices import constant
from scitool.kernels.layout import BLOCK, NEIGHBOURS, OVERHANG, REACH, SHARPNESS

_NUDGE = 0.01  # In pixels.


class BlockSums(NamedTuple):
    """Sums over each block, (runs, T, 6, H/4, W/4), of products of the slopes (x, y) and a match's difference (t)."""

    xx: Tensor
    xy: Tensor
    yy: Tensor
    xt: Tensor
    yt: Tensor
    tt: Tensor
    matched: Tensor  # 1 or 0.


class Problem(NamedTuple):
    """A search for frames that stay near a proposal, agree along their correspondences, and give the measurement."""

    start: Tensor  # (runs, T, H, W)
    proposal: Tensor  # (runs, T, H, W)
    anchor: Tensor  # (runs, T, H, W), how firmly each pixel holds to the proposal
    weights: Tensor  # (runs, T, NEIGHBOURS, H/2, W/2), one for each 2x2 cell
    inverse_energy: Tensor  # (runs, snapshots, H, W), 1 / (sum(M^2) + d)
    steps: Tensor  # One for each iteration.
    momenta: Tensor
    meas: Tensor  # (runs, snapshots, H, W)
    mask: Tensor  # (runs, T, H, W)


class _Warp(NamedTuple):
    """For one of the six offsets, the 7x7 pixels that each block reads and the 4x7 matrices that interpolate them."""

    places: Tensor
    down: Tensor
    across: Tensor
    matched: Tensor  # (runs, T, H/4, W/4, 1, 1)


class Correspondences:
    """The correspondences that one set of shifts gives."""

    def __init__(self, shifts: Tensor) -> None:
        self.shifts = shifts

    def differences(self, frames: Tensor) -> list[Tensor]:
        """Return the frame before and the frame after, each moved onto a frame, less that frame."""
        return [self._difference(frames, pair) for pair in (0, 1)]

    def block_sums(self, frames: Tensor) -> BlockSums:
        """Return the sums that a Lucas-Kanade step needs."""
        padded = functional.pad(frames, (1, 1, 1, 1), mode="replicate")
        x = (padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]) / 2
        y = (padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]) / 2
        x, y, (t, matched) = x[:, :, None], y[:, :, None], self._along_all(frames)
        products = x * x, x * y, y * y, x * t, y * t, t * t
        xx, xy, yy, xt, yt, tt = (summed_by_block(each) * matched for each in products)
        return BlockSums(xx, xy, yy, xt, yt, tt, matched)

    def mismatches(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Return `tt` and `matched` of the block sums."""
        differences, matched = self._along_all(frames)
        return summed_by_block(differences.square()), matched

    def loads(self, in_time: Tensor, in_space: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weight that meets at each correspondence's busier end, and at each block, in one iteration.

        `in_time` is each block's weight for each correspondence, and `in_space` the sum of its two weights in space.
        """
        batch, count, pairs, rows, columns = in_time.shape
        along = partial(torch.arange, device=in_time.device)
        frame = (along(count)[:, None] + constant(REACH, in_time.device)).clamp(0, count - 1)
        plane = 2 * (frame + count * along(batch).view(-1, 1, 1)) + along(pairs) % 2
        # The first of the four blocks that each pair lands on, and the shares of those after it.
        x = (along(columns) + self.shifts[:, :, :, 0].nan_to_num() / BLOCK).clamp(0, columns - 1)
        y = (along(rows)[:, None] + self.shifts[:, :, :, 1].nan_to_num() / BLOCK).clamp(0, rows - 1)
        corner = ((plane[..., None, None] * (rows + 1) + y.long()) * (columns + 1) + x.long()).flatten()
        load = functional.pad(in_time.unflatten(2, (-1, 2)).sum(2) + 2 * in_space, (0, 1, 0, 1))
        for down, row_share in ((0, 1 - y.frac()), (columns + 1, y.frac())):
            for right, column_share in ((0, 1 - x.frac()), (1, x.frac())):
                load.view(-1).index_add_(0, corner + down + right, (in_time * row_share * column_share).flatten())
        at_end = functional.max_pool2d(functional.pad(load.flatten(1, 2), (0, 1, 0, 1)), 2, 1).take(corner)
        at_start = load[..., :-1, :-1]
        busier = torch.maximum(at_start.repeat(1, 1, pairs // 2, 1, 1), at_end.view(in_time.shape))
        return busier, at_start.amax(2, keepdim=True)

    def solve(self, problem: Problem) -> Tensor:
        """Take steps of projected gradient descent with momentum, which look back and forward in time by turns."""
        frames = previous = problem.start
        mask = problem.mask.unflatten(1, (problem.meas.shape[1], -1))
        in_time, in_space = problem.weights.split([len(REACH), NEIGHBOURS - len(REACH)], 2)
        weights = [enlarged(torch.cat([in_time[:, :, side::2], in_space], 2), 2) for side in (0, 1)]
        for number, (step, momentum) in enumerate(zip(problem.steps, problem.momenta, strict=True)):
            moved = frames.lerp(problem.proposal, problem.anchor).addcmul(momentum, frames - previous)
            moved = moved.addcmul(-step, self._smoothness_gradient(frames, weights[number % 2], side=number % 2))
            by_snapshot = moved.view(mask.shape)
            step_onto = (problem.meas - (mask * by_snapshot).sum(2)) * problem.inverse_energy
            previous, frames = frames, by_snapshot.addcmul(mask, step_onto[:, :, None]).flatten(1, 2)
        return frames

    def _smoothness_gradient(self, frames: Tensor, weights: Tensor, side: int) -> Tensor:
        """Return the gradient of sum(weight * difference^2) / 2, over space and to one side in time."""
        across = weights[:, :, -2, :, :-1] * frames.diff(dim=3)
        down = weights[:, :, -1, :-1] * frames.diff(dim=2)
        total = -functional.pad(across, (1, 1)).diff(dim=3) - functional.pad(down, (0, 0, 1, 1)).diff(dim=2)
        for pair in range(side, len(REACH), 2):
            force, warp = weights[:, :, pair // 2] * self._difference(frames, pair), self._warps[pair]
            spread = warp.down.mT @ _blocks(force) @ warp.across
            total = total.flatten().index_add(0, warp.places.flatten(), spread.flatten()).view(frames.shape) - force
        return total

    def _along_all(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Return the difference from each match, (runs, T, 6, H, W), and which blocks have that match."""
        differences = [self._difference(frames, pair) for pair in range(len(REACH))]
        return torch.stack(differences, 2), torch.stack([each.matched[..., 0, 0] for each in self._warps], 2)

    def _difference(self, frames: Tensor, pair: int) -> Tensor:
        warp = self._warps[pair]
        moved = warp.down @ frames.take(warp.places) @ warp.across.mT
        return ((moved - _blocks(frames)) * warp.matched).transpose(-3, -2).reshape(frames.shape)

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


def shift_gradient(score: Callable[[Tensor], Tensor], shifts: Tensor) -> Tensor:
    """Return the gradient of `score(shifts)`, a value for each correspondence, by finite differences.

    The kernels interpolate, but have no slopes of that. A correspondence with no match scores 0, and has no gradient.
    """
    own, slopes = score(shifts), []
    for axis, length in enumerate(shifts.shape[:-3:-1]):
        places = BLOCK * (torch.arange(length, device=shifts.device) - (length - 1) / 2).view(-1, *[1] * axis)
        # Towards the middle, since a block that left the picture would lose its match.
        nudge, nudged = torch.where(places + shifts[:, :, :, axis] > 0, -_NUDGE, _NUDGE), shifts.clone()
        nudged[:, :, :, axis] += nudge
        slopes.append((score(nudged) - own) * (own != 0) / nudge)
    return torch.stack(slopes, 3)


def _along(landing: Tensor, length: int) -> tuple[Tensor, Tensor, Tensor]:
    """For one axis, return the 7 pixels that a block reads, its 4x7 matrix, and whether it lands in the picture."""
    read = landing.floor()[..., None] + torch.arange(-1, BLOCK + 2, device=landing.device)
    wanted = landing[..., None] + torch.arange(BLOCK, device=landing.device)
    gap = (wanted[..., None] - read[..., None, :]).abs().clamp(max=2)
    near = ((SHARPNESS + 2) * gap - (SHARPNESS + 3)) * gap * gap + 1
    matrix = torch.where(gap < 1, near, SHARPNESS * (gap - 1) * (gap - 2).square())
    return read.long().clamp(0, length - 1), matrix, (landing >= -OVERHANG) & (landing <= length - BLOCK + OVERHANG)


def _blocks(images: Tensor) -> Tensor:
    """Return (..., H, W) as (..., H/4, W/4, 4, 4)."""
    return images.unflatten(-1, (-1, BLOCK)).unflatten(-3, (-1, BLOCK)).transpose(-3, -2)


def summed_by_block(images: Tensor, side: int = BLOCK) -> Tensor:
    """Sum each square of (..., H, W). The side is a power of two."""
    for _ in range(side.bit_length() - 1):  # This is several times as fast as `avg_pool2d` on a CPU.
        rows = images[..., ::2, :] + images[..., 1::2, :]
        images = rows[..., ::2] + rows[..., 1::2]
    return images


def enlarged(images: Tensor, factor: int) -> Tensor:
    """Return each value of (..., h, w) as a square of `factor` values a side."""
    large = functional.interpolate(images.flatten(0, -3)[None], scale_factor=factor)
    return large.view(*images.shape[:-2], *large.shape[-2:])
