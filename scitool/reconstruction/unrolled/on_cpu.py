"""The unrolled network on a CPU: links through kernels and, with no gradient, layers in place and in strips of rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.core.arrays import Array
from scitool.reconstruction.unrolled.layers import Block, Coarse, Proposal, SpaceConv, Stage
from scitool.reconstruction.unrolled.links_on_cpu import KernelLinks
from scitool.reconstruction.unrolled.network import UnrolledNetwork
from scitool.reconstruction.unrolled.parallel import parallel_kernel

_STRIP_VALUES = 2**21
_MIN_STRIP_ROWS = 4


def use_link_kernels(network: nn.Module) -> None:
    """For training too, since these kernels have gradients."""
    if isinstance(network, UnrolledNetwork):
        network.links = KernelLinks


def use_strips(module: nn.Module) -> None:
    """Swap the layers inside for twins whose strips stay in the cache. It can then be neither trained nor saved."""
    for name, child in module.named_children():
        if isinstance(child, Stage):
            setattr(module, name, _Stage(child))
        elif isinstance(child, nn.Sequential):
            setattr(module, name, _Blocks(child))
        else:
            use_strips(child)


@dataclass(frozen=True)
class _Strips:
    """(N, B, h, w, C) in strips of rows, each with a copy of the row above and the row below, or zeros."""

    tops: range
    parts: list[Tensor]

    @classmethod
    def empty(cls, shape: tuple[int, ...], tops: range) -> "_Strips":
        batch, count, height, width, channels = shape
        strips = cls(
            tops, [torch.empty(batch, count, min(tops.step, height - top) + 2, width, channels) for top in tops]
        )
        strips.parts[0][:, :, 0] = strips.parts[-1][:, :, -1] = 0
        return strips

    @classmethod
    def of(cls, features: Tensor) -> "_Strips":
        strips = cls.empty(features.shape, _tops(features.shape))
        for inner, rows in zip(strips.insides(), features.split(strips.tops.step, 2), strict=True):
            inner.copy_(rows)
        return strips

    def insides(self) -> list[Tensor]:
        return [part[:, :, 1:-1] for part in self.parts]

    def add(self, first: SpaceConv, rest: Callable[[Tensor], Tensor], bases: list[Tensor], sums: list[Tensor]) -> None:
        """sums = bases + rest(first(self)), where only the 3x3 convolution `first` reaches into other rows."""
        for upper, lower in zip(self.parts, self.parts[1:], strict=False):
            upper[:, :, -1], lower[:, :, 0] = lower[:, :, 1], upper[:, :, -2]
        for part, base, total in zip(self.parts, bases, sums, strict=True):
            fresh = functional.conv2d(part.flatten(0, 1).permute(0, 3, 1, 2), first.weight, first.bias, padding=(0, 1))
            torch.add(base, rest(fresh.permute(0, 2, 3, 1).unflatten(0, part.shape[:2])), out=total)

    def through(self, blocks: list[Block], out: Tensor) -> Tensor:
        """Residual blocks in place. The last one writes into `out`, which is whole."""
        for block in blocks:
            sums = list(out.split(self.tops.step, 2)) if block is blocks[-1] else self.insides()
            self.add(block.space, nn.Sequential(nn.ReLU(inplace=True), block.time), self.insides(), sums)
        return out


def _tops(shape: tuple[int, ...]) -> range:
    batch, count, height, width, channels = shape
    return range(0, height, max(_MIN_STRIP_ROWS, _STRIP_VALUES // (batch * count * width * channels)))


def _blocks_in(layers: nn.Sequential) -> list[Block]:
    return [each for each in layers if isinstance(each, Block)]


class _Blocks(nn.Module):
    """Residual blocks in a row, in place."""

    def __init__(self, plain: nn.Sequential) -> None:
        super().__init__()
        self.plain = plain

    def forward(self, features: Tensor) -> Tensor:
        return _Strips.of(features).through(_blocks_in(self.plain), features)


class _Stage(nn.Module):
    """A stage whose features stay in strips from its first layer to its last."""

    def __init__(self, plain: Stage) -> None:
        super().__init__()
        self.plain, self.follows_motion = plain, plain.follows_motion

    def forward(self, views: list[Tensor], features: Tensor) -> tuple[Proposal, Tensor]:
        shape = (*views[0].shape[:2], *features.shape[2:])  # The first stage gets one context for all frames.
        strips, out = _Strips.empty(shape, _tops(shape)), features if features.shape == shape else torch.empty(shape)
        bases = list(features.split(strips.tops.step, 2))
        _pack(views, strips.tops).add(self.plain.read, lambda fresh: fresh, bases, strips.insides())
        blocks, coarse = _blocks_in(self.plain.blocks), self.plain.blocks[1]
        if isinstance(coarse, Coarse):
            strips, blocks = _Strips.of(_add_coarse(coarse, strips.through(blocks[:1], out))), blocks[1:]
        features = strips.through(blocks, out)
        return Proposal.unpacked(self.plain.write(features)), features


def _add_coarse(plain: Coarse, features: Tensor) -> Tensor:
    coarse = _Blocks(plain.blocks)(plain.down(features))
    for fine, frame in zip(features.split(1, 1), coarse.split(1, 1), strict=True):
        cells = fine.view(*frame.shape[:3], 2, frame.shape[3], -1)
        cells += plain.up(frame).unflatten(-1, (2, -1)).transpose(3, 4)
    return features


def _pack(images: list[Tensor], tops: range) -> _Strips:
    """As `layers.pack`, which a transposing copy makes five times as slow. Two pixels move as one 64-bit word."""
    batch, count, height, width = images[0].shape
    pairs = tuple(each.contiguous().flatten(0, 1).numpy().view(np.uint64) for each in images)
    strips = _Strips.empty((batch, count, height // 2, width // 2, 4 * len(images)), tops)
    for top, part in zip(tops, strips.parts, strict=True):
        _interleave(pairs, top, part.flatten(0, 1).numpy().view(np.uint64))
    return strips


@parallel_kernel
def _interleave(images: tuple[Array, ...], top: int, cells: Array) -> None:
    for frame in numba.prange(len(cells)):
        for row in range(cells.shape[1] - 2):
            for number in range(len(images)):
                upper, lower = images[number][frame, 2 * (top + row)], images[number][frame, 2 * (top + row) + 1]
                for column in range(cells.shape[2]):
                    cells[frame, row + 1, column, 2 * number] = upper[column]
                    cells[frame, row + 1, column, 2 * number + 1] = lower[column]
