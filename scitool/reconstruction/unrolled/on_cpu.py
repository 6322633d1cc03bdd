"""The unrolled network on a CPU: links through kernels and, with no gradient, layers in place and in strips of rows."""

from collections.abc import Callable

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.core.arrays import Array
from scitool.reconstruction.unrolled.layers import Block, Coarse, Proposal, SpaceConv, Stage
from scitool.reconstruction.unrolled.links_on_cpu import KernelLinks
from scitool.reconstruction.unrolled.network import UnrolledNetwork

_STRIP_VALUES = 2**21
_MIN_STRIP_ROWS = 4


def use_link_kernels(network: nn.Module) -> None:
    """For training too, since these kernels have gradients."""
    if isinstance(network, UnrolledNetwork):
        network.links = KernelLinks


def use_strips(module: nn.Module) -> None:
    """Swap each layer inside for a twin whose strips stay in the cache. It can then be neither trained nor saved."""
    for name, child in module.named_children():
        use_strips(child)
        if twin := _TWINS.get(type(child)):
            setattr(module, name, twin(child))


class _Block(nn.Module):
    def __init__(self, plain: Block) -> None:
        super().__init__()
        self.plain = plain

    def forward(self, features: Tensor) -> Tensor:
        return _add_in_strips(features, features, self.plain.space, lambda fresh: self.plain.time(fresh.relu_()))


class _Coarse(nn.Module):
    def __init__(self, plain: Coarse) -> None:
        super().__init__()
        self.plain = plain

    def forward(self, features: Tensor) -> Tensor:
        coarse = self.plain.blocks(self.plain.down(features))
        for fine, frame in zip(features.split(1, 1), coarse.split(1, 1), strict=True):
            cells = fine.view(*frame.shape[:3], 2, frame.shape[3], -1)
            cells += self.plain.up(frame).unflatten(-1, (2, -1)).transpose(3, 4)
        return features


class _Stage(nn.Module):
    def __init__(self, plain: Stage) -> None:
        super().__init__()
        self.plain, self.follows_motion = plain, plain.follows_motion

    def forward(self, views: list[Tensor], features: Tensor) -> tuple[Proposal, Tensor]:
        features = self.plain.blocks(_add_in_strips(features, _pack(views), self.plain.read, lambda read: read))
        return Proposal.unpacked(self.plain.write(features)), features


_TWINS: dict[type, Callable[..., nn.Module]] = {Block: _Block, Coarse: _Coarse, Stage: _Stage}


def _add_in_strips(features: Tensor, source: Tensor, first: SpaceConv, rest: Callable[[Tensor], Tensor]) -> Tensor:
    """`features + rest(first(source))`, where only the 3x3 convolution `first` reaches into other rows."""
    rows, height = max(_MIN_STRIP_ROWS, _STRIP_VALUES // features[:, :, 0].numel()), features.shape[2]
    if rows >= height or features.shape[1] != source.shape[1]:
        return rest(first(source)) + features

    blank = torch.zeros_like(source[:, :, :1])

    def strip_with_halo(top: int) -> Tensor:
        parts = [source[:, :, max(top - 1, 0) : top + rows + 1]]
        if top == 0:
            parts.insert(0, blank)
        if top + rows >= height:
            parts.append(blank)
        return torch.cat(parts, 2)

    coming = strip_with_halo(0)
    for top in range(0, height, rows):
        output = functional.conv2d(coming.flatten(0, 1).permute(0, 3, 1, 2), first.weight, first.bias, padding=(0, 1))
        update = rest(output.permute(0, 2, 3, 1).unflatten(0, coming.shape[:2]))
        coming = strip_with_halo(top + rows)  # A copy, taken before its first row changes.
        features[:, :, top : top + rows] += update
    return features


def _pack(images: list[Tensor]) -> Tensor:
    """As `layers.pack`, which a transposing copy makes five times as slow. Two pixels move as one 64-bit word."""
    batch, count, height, width = images[0].shape
    pairs = tuple(each.contiguous().view(-1, width).numpy().view(np.uint64) for each in images)
    cells = torch.empty(batch * count * height // 2, width // 2, 4 * len(images))
    _interleave(pairs, cells.numpy().view(np.uint64))
    return cells.view(batch, count, height // 2, *cells.shape[1:])


@numba.njit(nogil=True, cache=True)
def _interleave(images: tuple[Array, ...], cells: Array) -> None:
    for row in range(len(cells)):
        for number in range(len(images)):
            upper, lower = images[number][2 * row], images[number][2 * row + 1]
            for column in range(cells.shape[1]):
                cells[row, column, 2 * number] = upper[column]
                cells[row, column, 2 * number + 1] = lower[column]
