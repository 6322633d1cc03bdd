"""The layers of the unrolled network, as plain PyTorch. `with_kernels` runs them faster.

Images are (N, B, H, W). The layers see them packed, a 2x2 cell to a position, which for RGGB gives the colour planes.
Features are (N, B, h, w, C). Channels come last, so a convolution over space and one over time both see the same memory
without a copy. Nothing depends on the number of frames B.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.camera import bayer
from scitool.methods.unrolled.timeline import Timeline
from scitool.methods.unrolled.views import StageInput

FIRST_MOTION_STAGE = 2  # Before it, the frames are too rough to give a flow.
OUTPUT_SCALE = 0.1  # A layer's output of about 1 is a change of this much.
_CELL = 4  # Pixels.
Write = Callable[[Tensor], Tensor]  # From features to images, frame by frame.
_Layer = TypeVar("_Layer", bound=nn.Module)


@dataclass(frozen=True)
class Architecture:
    """These are the sizes and the layout that a checkpoint's config states."""

    colour: bool = False
    stages: int = 9
    width: int = 32
    follows_motion: bool = True
    # These names are keys in stored checkpoints.
    linked: bool = False  # Its stages solve along the motion, as in `network.py`. If not, it is in `format_1.py`.
    light: bool = False  # It is lightweight: a stage, and its `Coarse` branch, have one residual block, not two.
    joint: bool = False  # It solves adjacent snapshots together, and has the fits of `coherent.py`.
    corrects_tracks: bool = False  # Some stages have a corrector from `track_correction.py`.


class SpaceConv(nn.Conv2d):
    """Convolves within each frame."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, size, stride, padding=(size - 1) // 2)

    def forward(self, input: Tensor) -> Tensor:
        """Return the convolution of (N, B, h, w, C)."""
        output = super().forward(input.flatten(0, 1).permute(0, 3, 1, 2))
        return output.permute(0, 2, 3, 1).unflatten(0, input.shape[:2])


class TimeConv(nn.Conv2d):
    """Convolves over three frames at each position."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, (3, 1), padding=(1, 0))

    def forward(self, input: Tensor) -> Tensor:
        """Return the convolution of (N, B, h, w, C)."""
        output = super().forward(input.flatten(2, 3).permute(0, 3, 1, 2))
        return output.permute(0, 2, 3, 1).unflatten(2, input.shape[2:4])


class Packer(nn.Module):
    """Packs a stage's views into one tensor."""

    def forward(self, seen: StageInput) -> Tensor:
        """Return the views as (N, B, H/2, W/2, 4K)."""
        return pack(*seen.views())


class Reader(SpaceConv):
    """This 3x3 layer adds what it sees in packed images to the features."""

    def __init__(self, images: int, width: int) -> None:
        super().__init__(images * _CELL, width, 3)

    def forward(self, input: Tensor, features: Tensor) -> Tensor:  # type: ignore[override]
        """Return the new features. The old ones may be of one frame for all."""
        return super().forward(input) + features


class BlockReader(SpaceConv):
    """This 1x1 layer adds what is known of each block, (N, B, K, rows, columns), to the features of its cells."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__(count, width, 1)

    def forward(self, input: Tensor, features: Tensor) -> Tensor:  # type: ignore[override]
        """Return the new features."""
        read = super().forward(input.movedim(2, -1).contiguous())
        # A sum over a short inner axis, as the gradient of broadcasting there would be, is slow on a CPU.
        row = torch.cat([read] * (features.shape[3] // input.shape[4]), -1).flatten(3)
        return (features.reshape(*row.shape[:3], -1, row.shape[3]) + row[:, :, :, None]).view(features.shape)


class Writer(SpaceConv):
    """This 1x1 layer turns features into `count` images. `side` is 2 for a value a pixel, or 1 for one a cell."""

    def __init__(self, width: int, count: int, side: int) -> None:
        super().__init__(width, count * side**2, 1)
        self.count, self.side = count, side

    def forward(self, input: Tensor) -> Tensor:
        """Return the images, (N, B, count, side * h, side * w)."""
        cells = super().forward(input).float()
        return unpack(cells) if self.side == 2 else cells.movedim(-1, 2).contiguous()


def zeroed(layer: _Layer) -> _Layer:
    """Return the layer with all its parameters at zero, so that it starts by changing nothing."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class Block(nn.Module):
    """This residual block convolves over space and then over time."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.space = SpaceConv(width, width, 3)
        self.time = TimeConv(width)

    def forward(self, features: Tensor) -> Tensor:
        """Return the features with the block's output added."""
        return self.time(self.space(features).relu()) + features


class Coarse(nn.Module):
    """This branch works at half the features' resolution, as in a U-Net, and so sees fast motion."""

    def __init__(self, width: int, light: bool) -> None:
        super().__init__()
        self.down = SpaceConv(width, 2 * width, 2, stride=2)
        self.blocks = nn.Sequential(*(Block(2 * width) for _ in range(1 if light else 2)))
        self.up = SpaceConv(2 * width, 4 * width, 1)

    def forward(self, features: Tensor) -> Tensor:
        """Return the features with the branch's output added."""
        cells = self.up(self.blocks(self.down(features)))
        return cells.unflatten(-1, (2, -1)).transpose(3, 4).reshape(features.shape) + features


@dataclass(frozen=True)
class Proposal:
    """These are the images that a stage writes."""

    images: Tensor  # (N, B, K, H, W)

    @property
    def change(self) -> Tensor:
        """What to add to each frame, at the usual contrast."""
        return self.images[:, :, 0]

    @property
    def log_doubt(self) -> Tensor:
        """The logarithm of a factor on the measurement's variance, (N, 1, H, W)."""
        return self.images[:, :, 1].mean(1, keepdim=True)

    @property
    def gates(self) -> list[Tensor]:
        """How much to take of each neighbour, from -1 to 1."""
        # This is tanh, which PyTorch takes several times as long over on some processors.
        return [2 * (2 * gate).sigmoid() - 1 for gate in self.images[:, :, 2:].unbind(2)]


class Stage(nn.Module):
    """Reads views of the frames into the features, which carry over to the next stage, and proposes a change.

    One that follows motion also reads how each frame's two neighbours differ along the flow, and writes their gates.
    """

    def __init__(self, width: int, coarse: bool, follows_motion: bool, light: bool) -> None:
        super().__init__()
        self.follows_motion = follows_motion
        neighbours = 2 if follows_motion else 0
        self.pack = Packer()
        self.read = Reader(4 + neighbours, width)
        self.blocks = nn.Sequential(Block(width), Coarse(width, light) if coarse else nn.Identity())
        if not light:
            self.blocks.append(Block(width))
        self.write = zeroed(Writer(width, 2 + neighbours, side=2))

    def forward(self, seen: StageInput, features: Tensor, timeline: Timeline) -> Tensor:
        """Return the new features, from which `write` makes a `Proposal`. The blocks see each run as one video."""
        features = self.read(self.pack(seen), features)
        return timeline.split(self.blocks(timeline.joined(features)))


def stages_of(architecture: Architecture) -> nn.ModuleList:
    """Return a network's stages. Every fourth has a `Coarse` branch."""
    return nn.ModuleList(
        Stage(
            architecture.width, n % 4 == 2, architecture.follows_motion and n >= FIRST_MOTION_STAGE, architecture.light
        )
        for n in range(architecture.stages)
    )


class ColourHead(nn.Module):
    """Adds the two colours that each pixel did not see, by linear demosaicing and a learned correction."""

    linear: Tensor
    sampled: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.read = Reader(3, width)
        self.blocks = nn.Sequential(Block(width), Block(width), Block(width))
        self.write = zeroed(SpaceConv(width, 3 * _CELL, 3))
        # What each pixel of 3x3 cells adds to the middle cell's colours.
        impulses = np.pad(np.eye(36, dtype=np.float32).reshape(36, 6, 6), ((0, 0), (2, 2), (2, 2)))
        responses = torch.tensor(bayer.demosaic(impulses, "RGGB")[:, 4:6, 4:6])
        linear = responses.reshape(3, 2, 3, 2, 4, 3).permute(5, 4, 1, 3, 0, 2).reshape(12, 4, 3, 3)
        self.register_buffer("linear", linear, persistent=False)
        self.register_buffer("sampled", torch.eye(3)[:, [0, 1, 1, 2]].flatten(), persistent=False)

    def demosaic(self, cells: Tensor) -> Tensor:
        """Return packed mosaics as packed RGB, by linear interpolation."""
        with torch.autocast(cells.device.type, enabled=False):
            planes = functional.pad(cells.flatten(0, 1).permute(0, 3, 1, 2), (1, 1, 1, 1), mode="replicate")
            return functional.conv2d(planes, self.linear).permute(0, 2, 3, 1).unflatten(0, cells.shape[:2])

    def forward(self, detail: Tensor, features: Tensor, timeline: Timeline) -> Tensor:
        """Return the correction to packed RGB, which is zero for the colour that a pixel saw."""
        features = timeline.split(self.blocks(timeline.joined(self.read(detail, features))))
        return OUTPUT_SCALE * (1 - self.sampled) * self.write(features).float()


def pack(*images: Tensor) -> Tensor:
    """Return K images of (N, B, H, W) as one tensor of 2x2 cells, (N, B, H/2, W/2, 4K)."""
    rows = torch.stack([each.unflatten(2, (-1, 2)) for each in images], 3).flatten(3, 4)
    return _move_pairs(rows.unflatten(-1, (-1, 2)), 0, 1, 2, 4, 3).flatten(4)


def unpack(cells: Tensor) -> Tensor:
    """Return cells of (N, B, H/2, W/2, 4K) as images, (N, B, K, H, W)."""
    return _move_pairs(cells.contiguous().unflatten(-1, (-1, 2, 2)), 0, 1, 4, 2, 5, 3).flatten(5).flatten(3, 4)


def _move_pairs(values: Tensor, *order: int) -> Tensor:
    """Permute all axes but the last, of length 2. As complex numbers, they are copied several times as fast."""
    return torch.view_as_real(torch.view_as_complex(values).permute(order).contiguous())
