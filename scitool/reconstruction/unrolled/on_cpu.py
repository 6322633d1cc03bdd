"""The unrolled network on a CPU: its links and, with no gradient, its layers through kernels."""

import numpy as np
import torch
from torch import Tensor, nn

from scitool.core.arrays import Array
from scitool.reconstruction.lanes import LANES
from scitool.reconstruction.unrolled import layers_kernel, planes_kernel
from scitool.reconstruction.unrolled.layers import Block, Coarse, Proposal, Reader, SpaceConv, Stage, TimeConv, Writer
from scitool.reconstruction.unrolled.links_on_cpu import KernelLinks
from scitool.reconstruction.unrolled.network import UnrolledNetwork
from scitool.reconstruction.unrolled.products import ROWS


def use_link_kernels(network: nn.Module) -> None:
    """For training too, since these kernels have gradients."""
    if isinstance(network, UnrolledNetwork):
        network.links = KernelLinks


def use_layer_kernels(module: nn.Module) -> None:
    """Swap the layers inside for twins that run as kernels. It can then be neither trained nor saved."""
    for name, child in module.named_children():
        use_layer_kernels(child)
        if isinstance(child, Block) and child.space.out_channels % LANES == 0:
            setattr(module, name, _Layers(child.space, child.time))
        elif isinstance(child, Reader) and child.out_channels % LANES == 0:
            setattr(module, name, _Layers(child))
        elif isinstance(child, Coarse):
            setattr(module, name, _Coarse(child))
        elif isinstance(child, Writer):
            setattr(module, name, _Writer(child))
        elif isinstance(child, Stage):
            setattr(module, name, _Stage(child))


class _Layers(nn.Module):
    """A convolution over space, perhaps a ReLU and one over time, and a sum."""

    def __init__(self, space: SpaceConv, time: TimeConv | None = None) -> None:
        super().__init__()
        self._space = layers_kernel.space_weights(values_of(space.weight)), values_of(space.bias)
        self._time = np.empty((0, 0, 0, 0), np.float32), np.empty(0, np.float32)
        if time:
            self._time = layers_kernel.time_weights(values_of(time.weight)), values_of(time.bias)

    def forward(self, source: Tensor, base: Tensor | None = None) -> Tensor:
        base = source if base is None else base
        out = source.new_empty(*source.shape[:-1], base.shape[-1])
        arrays = values_of(source), values_of(base), out.numpy()
        layers_kernel.add_layers(*arrays, *self._space, *self._time, torch.get_num_threads())
        return out


class _Coarse(nn.Module):
    """The detour, added in place a frame at a time."""

    def __init__(self, plain: Coarse) -> None:
        super().__init__()
        self.plain = plain

    def forward(self, features: Tensor) -> Tensor:
        coarse = self.plain.blocks(self.plain.down(features))
        for fine, frame in zip(features.split(1, 1), coarse.split(1, 1), strict=True):
            cells = fine.view(*frame.shape[:3], 2, frame.shape[3], -1)
            cells += self.plain.up(frame).unflatten(-1, (2, -1)).transpose(3, 4)
        return features


class _Writer(nn.Module):
    """The layer and the transposing, in one pass."""

    def __init__(self, plain: Writer) -> None:
        super().__init__()
        self.plain, spare = plain, (0, LANES - plain.out_channels)
        self._weights = np.pad(values_of(plain.weight.flatten(1).T), ((0, 0), spare)), np.pad(values_of(plain.bias), spare)

    def forward(self, features: Tensor) -> Tensor:
        side, (batch, count, height, width, _) = self.plain.side, features.shape
        if width < ROWS:
            return self.plain(features)
        images = features.new_empty(batch, count, self.plain.count, side * height, side * width)
        planes_kernel.write_planes(values_of(features.flatten(0, 1)), *self._weights, images.flatten(0, 1).numpy(), side)
        return images


class _Stage(nn.Module):
    """A stage whose first layer is a kernel too."""

    def __init__(self, plain: Stage) -> None:
        super().__init__()
        self.read, self.blocks, self.write = plain.read, plain.blocks, plain.write
        self.follows_motion = plain.follows_motion

    def forward(self, views: list[Tensor], features: Tensor) -> tuple[Proposal, Tensor]:
        features = self.blocks(self.read(_pack(views), features))
        return Proposal.of(self.write(features)), features


def values_of(tensor: Tensor | None) -> Array:
    assert tensor is not None
    return tensor.detach().contiguous().numpy()


def _pack(images: list[Tensor]) -> Tensor:
    """As `layers.pack`, which a transposing copy makes five times as slow. Two pixels move as one 64-bit word."""
    batch, count, height, width = images[0].shape
    cells = torch.empty(batch, count, height // 2, width // 2, 4 * len(images))
    *pairs, words = (values_of(each.flatten(0, 1)).view(np.uint64) for each in (*images, cells))
    planes_kernel.interleave(tuple(pairs), words)
    return cells
