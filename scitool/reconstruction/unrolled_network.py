"""The unrolled network: from GAP-TV's result, stages that each correct the frames and project them again.

Images are (N, B, H, W). The layers see them packed, a 2x2 cell to a position, which for RGGB gives the colour planes.
Features are (N, B, h, w, C). Channels come last, so a convolution over space and one over time both see the same memory
without a copy. Nothing depends on the number of frames B.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.camera import bayer
from scitool.reconstruction import flow
from scitool.reconstruction.network_inputs import Inputs, Operator

_STRIP_VALUES = 2**21
_MIN_STRIP_ROWS = 4
_FIRST_MOTION_STAGE = 2  # Before it, the frames are too rough to give a flow.


@dataclass(frozen=True)
class Architecture:
    colour: bool = False
    stages: int = 9
    width: int = 32
    follows_motion: bool = True


class _SpaceConv(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, size, stride, padding=(size - 1) // 2)

    def forward(self, input: Tensor, has_halo: bool = False) -> Tensor:
        """With `has_halo`, the first and last rows stand in for the padding."""
        images = input.flatten(0, 1).permute(0, 3, 1, 2)
        output = functional.conv2d(images, self.weight, self.bias, self.stride, (0, 1) if has_halo else self.padding)
        return output.permute(0, 2, 3, 1).unflatten(0, input.shape[:2])


class _TimeConv(nn.Conv2d):
    def __init__(self, width: int) -> None:
        super().__init__(width, width, (3, 1), padding=(1, 0))

    def forward(self, input: Tensor) -> Tensor:
        output = super().forward(input.flatten(2, 3).permute(0, 3, 1, 2))
        return output.permute(0, 2, 3, 1).unflatten(2, input.shape[2:4])


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.space = _SpaceConv(width, width, 3)
        self.time = _TimeConv(width)

    def forward(self, features: Tensor) -> Tensor:
        return _add_change(features, features, lambda part, halo: self.time(_relu(self.space(part, halo))))


def _relu(fresh: Tensor) -> Tensor:
    return fresh.relu() if fresh.requires_grad else fresh.relu_()  # Autograd copies a view that changes in place.


def _add_change(features: Tensor, source: Tensor, change: Callable[[Tensor, bool], Tensor]) -> Tensor:
    """`features + change(source)`, for a change that reaches a row up and down and is told whether it has them.

    Without gradients on a CPU, this goes in place and in strips of rows, which stay in the cache between the layers.
    """
    rows = max(_MIN_STRIP_ROWS, _STRIP_VALUES // features[:, :, 0].numel())
    height = features.shape[2]
    if torch.is_grad_enabled() or features.is_cuda or features.shape[1] != source.shape[1] or rows >= height:
        return change(source, False) + features

    def strip(top: int) -> Tensor:
        part = source[:, :, max(top - 1, 0) : top + rows + 1]
        return functional.pad(part, (0, 0, 0, 0, int(top == 0), int(top + rows >= height)))

    coming = strip(0)
    for top in range(0, height, rows):
        update = change(coming, True)
        coming = strip(top + rows)  # A copy, taken before its first row changes.
        features[:, :, top : top + rows] += update
    return features


def _zeroed(layer: _SpaceConv) -> _SpaceConv:
    """An output layer that starts by changing nothing."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class _Coarse(nn.Module):
    """A detour at half the features' resolution, which sees fast motion."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.down = _SpaceConv(width, 2 * width, 2, stride=2)
        self.blocks = nn.Sequential(_Block(2 * width), _Block(2 * width))
        self.up = _SpaceConv(2 * width, 4 * width, 1)

    def forward(self, features: Tensor) -> Tensor:
        coarse = self.blocks(self.down(features))
        if torch.is_grad_enabled() or features.is_cuda:
            return self.up(coarse).unflatten(-1, (2, -1)).transpose(3, 4).reshape(features.shape) + features
        for fine, frame in zip(features.split(1, 1), coarse.split(1, 1), strict=True):
            cells = fine.view(*frame.shape[:3], 2, frame.shape[3], -1)
            cells += self.up(frame).unflatten(-1, (2, -1)).transpose(3, 4)
        return features


class _Stage(nn.Module):
    """Reads the frames into the features, which carry over to the next stage, and writes a change to the frames.

    One that follows motion also reads how each frame's neighbours differ along the flow, and writes how much to take.
    """

    def __init__(self, width: int, coarse: bool, follows_motion: bool) -> None:
        super().__init__()
        self.follows_motion = follows_motion
        self.read = _SpaceConv(24 if follows_motion else 16, width, 3)
        self.blocks = nn.Sequential(_Block(width), _Coarse(width) if coarse else nn.Identity(), _Block(width))
        self.write = _zeroed(_SpaceConv(width, 16 if follows_motion else 8, 1))

    def forward(self, view: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        features = self.blocks(_add_change(features, view, self.read))
        return self.write(features).float(), features


class _Colour(nn.Module):
    """The two colours that each pixel did not see: linear demosaicing, and a learned correction."""

    linear: Tensor
    sampled: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.read = _SpaceConv(12, width, 3)
        self.blocks = nn.Sequential(_Block(width), _Block(width), _Block(width))
        self.write = _zeroed(_SpaceConv(width, 12, 3))
        impulses = np.pad(np.eye(36, dtype=np.float32).reshape(36, 6, 6), ((0, 0), (2, 2), (2, 2)))
        responses = torch.tensor(bayer.demosaic(impulses, "RGGB")[:, 4:6, 4:6])
        linear = responses.reshape(3, 2, 3, 2, 4, 3).permute(5, 4, 1, 3, 0, 2).reshape(12, 4, 3, 3)
        self.register_buffer("linear", linear, persistent=False)
        self.register_buffer("sampled", torch.eye(3)[:, [0, 1, 1, 2]].flatten(), persistent=False)

    def forward(self, frames: Tensor, features: Tensor) -> Tensor:
        with torch.autocast(frames.device.type, enabled=False):
            planes = functional.pad(frames.flatten(0, 1).permute(0, 3, 1, 2), (1, 1, 1, 1), mode="replicate")
            rgb = functional.conv2d(planes, self.linear).permute(0, 2, 3, 1).unflatten(0, frames.shape[:2])
        detail = 4 * (rgb - frames.mean(-1, keepdim=True))
        rgb = rgb + 0.1 * (1 - self.sampled) * self.write(self.blocks(self.read(detail) + features)).float()
        return _unpack(rgb).movedim(2, -1)


def _pack(*images: Tensor) -> Tensor:
    """K times (N, B, H, W) -> (N, B, H/2, W/2, 4K)."""
    rows = torch.stack([each.unflatten(2, (-1, 2)) for each in images], 3).flatten(3, 4)
    if torch.is_grad_enabled() or rows.is_cuda or torch.is_autocast_enabled("cpu"):
        return _move_pairs(rows.unflatten(-1, (-1, 2)), 0, 1, 2, 4, 3).flatten(4)
    # On a CPU, products with permutation matrices move the values faster than a transposing copy does.
    lines, count = rows.flatten(0, 2), rows.shape[3]
    columns = torch.bmm(lines.mT, torch.eye(count).expand(len(lines), -1, -1))
    interleave = torch.eye(2 * count).view(count, 2, -1).transpose(0, 1).flatten(0, 1)
    return columns.view(*rows.shape[:3], -1, 2 * count) @ interleave


def _unpack(cells: Tensor) -> Tensor:
    """(N, B, H/2, W/2, 4K) -> (N, B, K, H, W)."""
    return _move_pairs(cells.contiguous().unflatten(-1, (-1, 2, 2)), 0, 1, 4, 2, 5, 3).flatten(5).flatten(3, 4)


def _move_pairs(values: Tensor, *order: int) -> Tensor:
    """Permute all axes but the last, of length 2. As complex numbers, they are copied several times as fast."""
    return torch.view_as_real(torch.view_as_complex(values).permute(order).contiguous())


class UnrolledNetwork(nn.Module):
    name = "unrolled"
    side_multiple = patch_multiple = 4
    tile_voxels = 2**20

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.context = _SpaceConv(16, architecture.width, 3)
        self.stages = nn.ModuleList(
            _Stage(architecture.width, n % 4 == 2, architecture.follows_motion and n >= _FIRST_MOTION_STAGE)
            for n in range(architecture.stages)
        )
        self.colour = _Colour(architecture.width) if architecture.colour else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, inputs: Inputs) -> Tensor:
        """(N, B, H, W), or (N, B, H, W, 3) from an RGGB mosaic. H and W are multiples of 4."""
        meas, still, mask, frames = inputs.meas[:, None], inputs.still[:, None], inputs.mask, inputs.start
        noise = inputs.noise.view(-1, 1, 1, 1)
        operator = Operator(meas, mask, mask.square().sum(1, keepdim=True), noise.square())

        exposure = mask.sum(1, keepdim=True)
        unexplained = 8 * (meas - exposure * still) / (exposure + 0.5)
        coverage = 1 / (operator.energy + 0.5).sqrt()
        doubt = 4 * (noise * coverage).sqrt()
        # One context for all frames. The factors here and below bring each input's spread near 1/2.
        features = self.context(_pack(still - 0.5, unexplained, 2 * coverage - 1, doubt))
        openness, correction, velocity = mask - 0.5, operator.correction(frames), None
        for stage in self.stages:
            neighbours: list[Tensor] = []
            if stage.follows_motion:
                neighbours, velocity = self._neighbours(frames, velocity)
            views = (4 * (frames - still), 8 * (frames - frames.mean(1, keepdim=True)), 16 * correction, openness)
            output, features = stage(_pack(*views, *(16 * each for each in neighbours)), features)
            change, log_doubt, *gates = _unpack(output).unbind(2)
            frames = frames.add(change, alpha=0.1)
            for difference, gate in zip(neighbours, gates, strict=True):
                frames = frames.addcmul(difference, gate.tanh())
            correction = operator.correction(frames, log_doubt.mean(1, keepdim=True))
            frames = frames + correction
        return self.colour(_pack(frames), features) if self.colour else frames

    def _neighbours(self, frames: Tensor, velocity: Tensor | None) -> tuple[list[Tensor], Tensor]:
        """How the frames before and after differ from each frame along the flow, and a better flow."""
        velocity = flow.first_estimate(frames) if velocity is None else velocity
        if not self.colour:
            before, after = flow.differences(frames, velocity)
            return [before, after], flow.refine(velocity, frames, before, after)
        planes = _pack(frames).movedim(-1, 1).flatten(0, 1)
        moved = flow.differences(planes, velocity.repeat_interleave(4, 0), shrink=2)
        mosaics = [_unpack(each.unflatten(0, (-1, 4)).movedim(1, -1))[:, :, 0] for each in moved]
        images, before, after = (functional.avg_pool2d(each, 2) for each in (frames, *mosaics))
        return mosaics, flow.refine(velocity, images, before, after, shrink=2)
