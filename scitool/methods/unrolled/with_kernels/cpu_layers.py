"""Twins of the network's layers that run as CPU kernels in float32. They have no gradients."""

import numpy as np
import torch
from torch import Tensor, nn

from scitool.core.allocator import aligned_floats
from scitool.core.arrays import Array
from scitool.kernels.cpu import block_algebra, cell_weights, pixel_steps, planes, winograd
from scitool.kernels.cpu.products import ROWS
from scitool.kernels.cpu.runtime.arguments import per_thread
from scitool.kernels.cpu.runtime.language import VECTOR_SIZE
from scitool.kernels.layout import BLOCK, NEIGHBOURS
from scitool.methods.learned.inputs import Projection
from scitool.methods.unrolled.coherent import BlockAlgebra
from scitool.methods.unrolled.correspondences import Correspondences
from scitool.methods.unrolled.layers import (
    OUTPUT_SCALE,
    Block,
    BlockReader,
    Coarse,
    Packer,
    Reader,
    SpaceConv,
    Stage,
    TimeConv,
    Write,
    Writer,
)
from scitool.methods.unrolled.motion import Weighting, stability_factors
from scitool.methods.unrolled.network import Step
from scitool.methods.unrolled.timeline import Timeline
from scitool.methods.unrolled.views import CORRECTION, FLICKER, MOTION, StageInput

_SCORED_AT_ONCE = 8  # Frames. The scores of a whole run would leave the cache, and leave holes in the heap.


def use_layer_kernels(module: nn.Module) -> None:
    """Swap the layers inside for twins that run as kernels. It can then be neither trained nor saved."""
    for name, child in module.named_children():
        use_layer_kernels(child)
        setattr(module, name, _twin_of(child))


def _twin_of(plain: nn.Module) -> nn.Module:
    match plain:
        case Block() if plain.space.out_channels % VECTOR_SIZE == 0:
            return _Layers(plain.space, plain.time)
        case Reader() if plain.out_channels % VECTOR_SIZE == 0:
            return _Layers(plain)
        case BlockReader() if plain.out_channels % VECTOR_SIZE == 0:
            return _BlockReader(plain)
        case Coarse():
            return _Coarse(plain)
        case Writer():
            return _Writer(plain)
        case Stage():
            return _Stage(plain)
        case Packer():
            return _Packer()
        case Step():
            return _Step()
        case Weighting():
            return _Weighting()
        case BlockAlgebra():
            return _BlockAlgebra()
    return plain


class _Layers(nn.Module):
    """A convolution over space, perhaps a ReLU and one over time, and a sum."""

    kernels = (winograd.add_tiles,)

    def __init__(self, space: SpaceConv, time: TimeConv | None = None) -> None:
        super().__init__()
        self._space = winograd.space_weights(values_of(space.weight)), values_of(space.bias)
        self._time = np.empty((0, 0, 0, 0), np.float32), np.empty(0, np.float32)
        if time:
            self._time = winograd.time_weights(values_of(time.weight)), values_of(time.bias)

    def forward(self, source: Tensor, base: Tensor | None = None) -> Tensor:
        # A tile reads its neighbours' pixels of `source`, but only its own of `base`, which can so be overwritten.
        out = base if base is not None and base.shape[:-1] == source.shape[:-1] and base.is_contiguous() else None
        base = source if base is None else base
        return self.into(empty(*source.shape[:-1], base.shape[-1]) if out is None else out, source, base)

    def into(self, out: Tensor, source: Tensor, base: Tensor) -> Tensor:
        """Fill `out` with `base` plus the layers' output for `source`, and return it."""
        arrays = values_of(source), values_of(base), out.numpy()
        winograd.add_layers(*arrays, *self._space, *self._time)
        return out


class _Coarse(nn.Module):
    """The detour, added in place a frame at a time."""

    def __init__(self, plain: Coarse) -> None:
        super().__init__()
        self.plain = plain

    def forward(self, features: Tensor) -> Tensor:
        coarse = self.plain.down(features)
        for block in self.plain.blocks:  # Called as one, they would hold their input to the end.
            coarse = block(coarse)
        for fine, frame in zip(features.split(1, 1), coarse.split(1, 1), strict=True):
            cells = fine.view(*frame.shape[:3], 2, frame.shape[3], -1)
            cells += self.plain.up(frame).unflatten(-1, (2, -1)).transpose(3, 4)
        return features


class _Writer(nn.Module):
    """The layer and the transposing, in one pass."""

    kernels = (planes.write_frames,)

    def __init__(self, plain: Writer) -> None:
        super().__init__()
        self.plain = plain
        self._weights, self._bias = [
            planes.in_vectors(values_of(each), plain.side) for each in (plain.weight.flatten(1).T, plain.bias)
        ]

    def forward(self, features: Tensor) -> Tensor:
        side, (batch, count, height, width, _) = self.plain.side, features.shape
        if width < ROWS or width % 2:
            return self.plain(features)
        images = empty(batch, count, self.plain.count, side * height, side * width)
        planes.write_planes(_frames_of(features), self._weights, self._bias, _frames_of(images), side)
        return images


class _BlockReader(nn.Module):
    """Adds to the features in place."""

    kernels = (cell_weights.add_evidence,)

    def __init__(self, plain: BlockReader) -> None:
        super().__init__()
        self._weights = values_of(plain.weight.flatten(1).T), values_of(plain.bias)

    def forward(self, evidence: Tensor, features: Tensor) -> Tensor:
        features = features.contiguous()
        frames = _frames_of(features)
        cell_weights.add_evidence(len(frames), _frames_of(evidence), *self._weights, frames)
        return features


class _Stage(nn.Module):
    """Reads one snapshot's views at a time, since those of a whole run would take as much memory as its features."""

    def __init__(self, plain: Stage) -> None:
        super().__init__()
        self.plain, self.write, self.follows_motion = plain, plain.write, plain.follows_motion

    def forward(self, seen: StageInput, features: Tensor, timeline: Timeline) -> Tensor:
        features = features.expand(-1, seen.frames.shape[1], -1, -1, -1).contiguous()
        for number, own in enumerate(features.split(1)):
            read = self.plain.read(self.plain.pack(seen.of_snapshot(number)), own)
            if read.data_ptr() != own.data_ptr():
                own.copy_(read)
        return timeline.split(self._through_blocks(timeline.joined(features)))

    def _through_blocks(self, features: Tensor) -> Tensor:
        """Return the blocks' output. The caller holds the old features to the end, so their memory is used again."""
        match list(self.plain.blocks):
            case [_Layers() as first, nn.Identity(), _Layers() as last]:
                between = first(features)
                return last.into(features, between, between)
            case [_Layers() as first, _Coarse() as coarse, _Layers() as last]:
                return last(coarse(features.copy_(first(features))))
        return self.plain.blocks(features)


class _Packer(nn.Module):
    kernels = (pixel_steps.pack_views,)

    def forward(self, seen: StageInput) -> Tensor:
        batch, count, height, width = seen.frames.shape
        cells = empty(batch, count, height // 2, width // 2, 4 * (4 + len(seen.neighbours)))
        gain = torch.as_tensor(seen.gain, dtype=cells.dtype).expand_as(seen.still)
        frames, still, correction, openness, before, after, own_gain = (
            values_of(each).reshape(batch, -1, height // 2, 2 * width) for each in (*seen[:4], *_pair(seen), gain)
        )
        factors = np.array([MOTION, FLICKER, CORRECTION], np.float32)
        views = frames, still, correction, openness, (before, after), own_gain
        room = per_thread(cells.shape[4] // 4, 2 * width), per_thread(2 * width)
        pixel_steps.pack_views(batch * height // 2, *views, factors, cells.numpy(), *room)
        return cells


class _Step(nn.Module):
    """Writes one snapshot's images at a time, so that they stay in the cache."""

    kernels = (pixel_steps.step,)

    def forward(
        self, seen: StageInput, write: Write, features: Tensor, projection: Projection
    ) -> tuple[Tensor, Tensor, Tensor]:
        proposal, residual, doubt = empty(*seen.frames.shape), *empty(2, *projection.meas.shape)
        shared = torch.as_tensor(OUTPUT_SCALE / seen.gain), projection.meas, projection.mask
        arrays = features, seen.frames, *_pair(seen), *shared, proposal, residual, doubt
        for own_features, *own in zip(*(each.split(1) for each in arrays), strict=True):
            images, (frames, before, after, *rest) = values_of(write(own_features).flatten(3)), map(values_of, own)
            pixel_steps.step(pixel_steps.chunks_of(images), frames, images, (before, after), *rest)
        return proposal, residual, projection.damped_energy(doubt)


class _BlockAlgebra(BlockAlgebra):
    kernels = block_algebra.block_products, block_algebra.combine

    def products(self, images: Tensor, basis: Tensor) -> Tensor:
        means = empty(*images.shape[:2], basis.shape[1], *(side // BLOCK for side in images.shape[2:]))
        block_algebra.block_products(len(means) * means.shape[3], values_of(images), values_of(basis), means.numpy())
        return means

    def combination(self, factors: Tensor, basis: Tensor) -> Tensor:
        images = empty(*factors.shape[:2], *basis.shape[2:])
        block_algebra.combine(len(factors) * factors.shape[3], values_of(factors), values_of(basis), images.numpy())
        return images


class _Weighting(nn.Module):
    kernels = cell_weights.share, cell_weights.scale_by_block

    def forward(
        self, score: Write, features: Tensor, penalty: Tensor, correspondences: Correspondences
    ) -> tuple[Tensor, Tensor]:
        (batch, count), (height, width) = penalty.shape[:2], (2 * side for side in penalty.shape[3:])
        weights = empty(batch, count, NEIGHBOURS, height, width)
        anchor = empty(batch, count, 2 * height, 2 * width)
        largest = empty(batch, count, NEIGHBOURS, height // 2, width // 2)
        parts = (each.flatten(0, 1).split(_SCORED_AT_ONCE) for each in (features, penalty, weights, largest, anchor))
        for own_features, *own in zip(*parts, strict=True):
            scores = _frames_of(score(own_features[None]))
            cell_weights.share(len(scores), scores, *map(values_of, own), cell_weights.new_lines(scores))
        factors = stability_factors(largest, correspondences)
        cell_weights.scale_by_block(batch * count, _frames_of(weights), _frames_of(factors))
        return weights, anchor


def values_of(tensor: Tensor | None) -> Array:
    """Return a tensor's values as a contiguous array, without a copy where that is possible."""
    assert tensor is not None
    return tensor.detach().contiguous().numpy()


def empty(*shape: int) -> Tensor:
    """Return an uncleared tensor that, unlike one from `torch.empty`, can take the place of a freed one."""
    return torch.from_numpy(aligned_floats(*shape))


def _frames_of(tensor: Tensor) -> Array:
    """Return a tensor's values with its first two axes as one."""
    return values_of(tensor.flatten(0, 1))


def _pair(seen: StageInput) -> list[Tensor]:
    """Return the neighbours, or stand-ins that are not read, so that one compiled kernel serves every stage."""
    return seen.neighbours or [seen.frames, seen.frames]
