"""The unrolled network on a CPU: its motion and, with no gradient, the rest through kernels."""

import numpy as np
import torch
from torch import Tensor, nn

from scitool.core.allocator import aligned_floats
from scitool.core.arrays import Array
from scitool.kernels.cpu.simd import LANES
from scitool.methods.learned.inputs import Projection
from scitool.methods.unrolled import layers_kernel, planes_kernel, step_kernel, trust_kernel
from scitool.methods.unrolled.layers import Block, Coarse, Packer, Proposal, Reader, SpaceConv, TimeConv, Writer
from scitool.methods.unrolled.links import LINKS, Links
from scitool.methods.unrolled.links_on_cpu import KernelLinks, refine_tracks
from scitool.methods.unrolled.motion import Informer, Shares, Tracker, relief
from scitool.methods.unrolled.network import Step, UnrolledNetwork
from scitool.methods.unrolled.products import ROWS
from scitool.methods.unrolled.views import Sight


def use_link_kernels(network: nn.Module) -> None:
    """For training too, since these kernels have gradients."""
    if isinstance(network, UnrolledNetwork):
        network.tracker = Tracker(KernelLinks, refine_tracks)


def use_layer_kernels(module: nn.Module) -> None:
    """Swap the layers inside for twins that run as kernels. It can then be neither trained nor saved."""
    for name, child in module.named_children():
        use_layer_kernels(child)
        setattr(module, name, _twin_of(child))


def _twin_of(plain: nn.Module) -> nn.Module:
    match plain:
        case Block() if plain.space.out_channels % LANES == 0:
            return _Layers(plain.space, plain.time)
        case Reader() if plain.out_channels % LANES == 0:
            return _Layers(plain)
        case Informer() if plain.out_channels % LANES == 0:
            return _Informer(plain)
        case Coarse():
            return _Coarse(plain)
        case Writer():
            return _Writer(plain)
        case Packer():
            return _Packer()
        case Step():
            return _Step()
        case Shares():
            return _Shares()
    return plain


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
        out = _empty(*source.shape[:-1], base.shape[-1])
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
        self.plain = plain
        self._weights = [
            planes_kernel.in_lanes(values_of(each), plain.side) for each in (plain.weight.flatten(1).T, plain.bias)
        ]

    def forward(self, features: Tensor) -> Tensor:
        side, (batch, count, height, width, _) = self.plain.side, features.shape
        if width < ROWS or width % 2:
            return self.plain(features)
        images = _empty(batch, count, self.plain.count, side * height, side * width)
        planes_kernel.write_planes(_frames_of(features), *self._weights, _frames_of(images), side)
        return images


class _Informer(nn.Module):
    """In place."""

    def __init__(self, plain: Informer) -> None:
        super().__init__()
        self._weights = values_of(plain.weight.flatten(1).T), values_of(plain.bias)

    def forward(self, evidence: Tensor, features: Tensor) -> Tensor:
        features = features.contiguous()
        trust_kernel.inform(_frames_of(evidence), *self._weights, _frames_of(features))
        return features


class _Packer(nn.Module):
    def forward(self, sight: Sight) -> Tensor:
        batch, count, height, width = sight.frames.shape
        cells = _empty(batch, count, height // 2, width // 2, 4 * (4 + len(sight.neighbours)))
        gain = torch.as_tensor(sight.gain, dtype=cells.dtype).expand_as(sight.still)
        frames, still, correction, openness, before, after, own_gain = (
            values_of(each).reshape(batch, -1, height // 2, 2 * width) for each in (*sight[:4], *_pair(sight), gain)
        )
        step_kernel.pack_views(frames, still, correction, openness, (before, after), own_gain, cells.numpy())
        return cells


class _Step(nn.Module):
    def forward(self, sight: Sight, written: Proposal, projection: Projection, energy: Tensor) -> tuple[Tensor, Tensor]:
        proposal, projected = _empty(2, *sight.frames.shape)
        step_kernel.step(
            values_of(sight.frames),
            values_of(written.images.flatten(3)),
            tuple(map(values_of, _pair(sight))),
            *map(
                values_of, (torch.as_tensor(sight.gain), projection.meas, projection.mask, energy, proposal, projected)
            ),
        )
        return proposal, projected


class _Shares(nn.Module):
    def forward(self, scores: Tensor, penalty: Tensor, links: Links) -> tuple[Tensor, Tensor]:
        batch, count, _, height, width = scores.shape
        weights = _empty(batch, count, LINKS, height, width)
        anchor = _empty(batch, count, 2 * height, 2 * width)
        means = _empty(batch, count, LINKS, height // 2, width // 2)
        trust_kernel.share(*map(_frames_of, (scores, penalty, weights, means, anchor)))
        trust_kernel.relieve(_frames_of(weights), _frames_of(relief(means, links)))
        return weights, anchor


def values_of(tensor: Tensor | None) -> Array:
    assert tensor is not None
    return tensor.detach().contiguous().numpy()


def _empty(*shape: int) -> Tensor:
    return torch.from_numpy(aligned_floats(*shape))


def _frames_of(tensor: Tensor) -> Array:
    """With N and B as one axis."""
    return values_of(tensor.flatten(0, 1))


def _pair(sight: Sight) -> list[Tensor]:
    """The neighbours, or stand-ins that are not read, so that one compiled kernel serves every stage."""
    return sight.neighbours or [sight.frames, sight.frames]
