"""STFormer (Wang, Cao, Zhong and Yuan, TPAMI 2023). Parameters have the names of the published checkpoints.

Tokens are (N, B, h, w, C): with channels last, convolutions and linear layers share one layout.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.core.devices import constant
from scitool.methods.learned.inputs import Inputs, Projection
from scitool.methods.learned.network import VideoNetwork
from scitool.methods.stformer import attention
from scitool.methods.stformer.flow_start import smooth_along_flow

SIZES = {"S": (16, 4), "B": (64, 4), "L": (64, 8)}  # Base width and layers.
INPUT_CHANNELS = {"paper": 1, "gap-tv": 4, "gap-tv-flow": 7, "unrolled": 8}
_RGGB = (1.0, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 1)
_TILE_VALUES = 2**26  # Voxels times the base width: about 2 GB of activations.
_GPU_BYTES_PER_VALUE = 100  # Plain attention also holds its scores.


@dataclass(frozen=True)
class Architecture:
    """These are the sizes and the kind of input that a checkpoint's config states."""

    width: int = 16
    layers: int = 4
    frames: int = 8
    colour: bool = False
    input: str = "paper"  # With any other, the network corrects a solver's frames, and its result is projected.
    self_scaling: bool = False

    @property
    def follows_motion(self) -> bool:
        """Whether the network's start follows optical flow."""
        return self.input in ("gap-tv-flow", "unrolled")


def _channels_first(tokens: Tensor) -> Tensor:
    return tokens.permute(0, 4, 1, 2, 3)


def _channels_last(volumes: Tensor) -> Tensor:
    return volumes.permute(0, 2, 3, 4, 1)


def _convolutions(*layers: nn.Module) -> nn.Sequential:
    """Return these layers with a LeakyReLU between each and the next."""
    return nn.Sequential(*[each for layer in layers for each in (layer, nn.LeakyReLU(inplace=True))][:-1])


def _conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv3d:
    return nn.Conv3d(inputs, outputs, size, (1, stride, stride), size // 2)


class _FeedForward(nn.Module):
    """The grouping ResNet of equations 25 to 28."""

    def __init__(self, half: int) -> None:
        super().__init__()
        self.part1 = _convolutions(_conv(half, half, 3), _conv(half, half, 3))
        self.part2 = _convolutions(_conv(half, half, 3), _conv(half, half, 3))

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        first, second = tokens.chunk(2, -1)
        first = _resnet(self.part1, first.contiguous())
        return first, _resnet(self.part2, first + second)


def _resnet(convolutions: nn.Module, tokens: Tensor) -> Tensor:
    return _channels_last(convolutions(_channels_first(tokens)).add_(_channels_first(tokens)))


class Block(nn.Module):
    """A block is spatial and temporal attention side by side, and then convolutions (equations 29 to 34)."""

    def __init__(self, width: int, frames: int, shifted: bool) -> None:
        super().__init__()
        self.shifted = shifted
        self.norm1 = nn.LayerNorm(width)
        self.attn = attention.SpatialAttention(width)
        self.time_attn = attention.TemporalAttention(width, frames)
        self.norm2 = nn.LayerNorm(width)
        self.ff = _FeedForward(width // 2)

    def forward(self, tokens: Tensor) -> Tensor:
        """Return the block's output for tokens of (N, B, h, w, C)."""
        windows = attention.cut_windows(*tokens.shape[2:4], self.shifted, tokens.device)
        normed = self.norm1(tokens).flatten(2, 3)
        attended = attention.attend_in_windows(normed, windows, self.attn) + self.time_attn(normed)
        tokens = tokens + attended.reshape(tokens.shape)
        return tokens + torch.cat(self.ff(self.norm2(tokens)), -1)


class _Layer(nn.Module):
    """Two blocks, the second with its windows shifted."""

    def __init__(self, width: int, frames: int) -> None:
        super().__init__()
        self.blocks = nn.Sequential(Block(width, frames, shifted=False), Block(width, frames, shifted=True))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.blocks(tokens)


class STFormer(VideoNetwork):
    """STFormer makes tokens by convolutions, passes them through layers of two blocks, and turns them into frames."""

    name = "stformer"
    patch_multiple = 2 * attention.WINDOW

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.self_scaling = architecture.self_scaling
        self.takes_mosaics |= architecture.colour
        d = architecture.width
        self.side_multiple = 4 if architecture.follows_motion else 2
        self.tile_voxels = _TILE_VALUES // max(d, 16)
        self.gpu_bytes_per_voxel = _GPU_BYTES_PER_VALUE * max(d, 16)
        self.token_gen = _convolutions(
            _conv(INPUT_CHANNELS[architecture.input], d, 5),
            _conv(d, 2 * d, 1),
            _conv(2 * d, 2 * d, 3),
            _conv(2 * d, 4 * d, 3, stride=2),
            _conv(4 * d, 4 * d, 1),
        )
        self.layers = nn.Sequential(*(_Layer(4 * d, architecture.frames) for _ in range(architecture.layers)))
        self.conv2 = _convolutions(
            nn.ConvTranspose3d(4 * d, 2 * d, (1, 3, 3), (1, 2, 2), (0, 1, 1), (0, 1, 1)),
            _conv(2 * d, 2 * d, 3),
            _conv(2 * d, d, 1),
            _conv(d, 3 if architecture.colour or architecture.input == "unrolled" else 1, 3),
        )
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def transform(self, volumes: Tensor, extra: Tensor | None = None) -> Tensor:
        """Run the paper's network on (N, B, H, W, channels), with any `extra` added to its first tokens."""
        # On a CPU, the bfloat16 gradient of a 3-D convolution is wrong with fewer frames than its kernel is long.
        with torch.autocast("cpu", enabled=torch.is_autocast_enabled("cpu") and volumes.shape[1] >= 5):
            tokens = _channels_last(functional.leaky_relu(self.token_gen(_channels_first(volumes)))).contiguous()
            tokens = tokens if extra is None else tokens + extra
            return _channels_last(self.conv2(_channels_first(self.layers(tokens)))).float()

    def forward(self, inputs: Inputs) -> Tensor:
        """Return the frames, from the paper's input or as a correction to GAP-TV's."""
        meas, mask = inputs.meas[:, None], inputs.mask
        if self.architecture.input == "paper":
            gain = inputs.mask_gain.view(-1, 1, 1, 1)
            return self.transform(_estimate(meas * gain, mask * gain)[..., None]).squeeze(-1)
        noise, start = inputs.noise.view(-1, 1, 1, 1), inputs.start
        projection = Projection.onto(meas, mask, noise.square())
        # Each view's factor brings its spread near 1/2 on everyday video.
        doubt = 4 * (noise * projection.coverage()).sqrt()
        motion_views = []
        if self.architecture.follows_motion:
            start, before, after = smooth_along_flow(start, projection)
            motion_views = [16 * (inputs.start - start), 16 * before, 16 * after]
        views = (
            3 * (start - 0.5),
            12 * (start - start.mean(1, keepdim=True)),
            0.5 * (mask - 0.5),
            doubt.expand_as(mask),
            *motion_views,
        )
        change = 0.1 * self.transform(torch.stack(views, -1))
        if not self.architecture.colour:
            frames = start + change[..., 0]
            return frames + projection.correction(frames)
        # Each pixel's own colour starts from GAP-TV, and the other two from a local mean of their sites.
        sites = rggb_sites(start)
        frames = (
            torch.where(sites > 0, start[..., None], _local_sum(start[..., None] * sites) / _local_sum(sites)) + change
        )
        return frames + sites * projection.correction((frames * sites).sum(-1))[..., None]


def rggb_sites(mosaics: Tensor) -> Tensor:
    """Return (H, W, 3), which is 1 for the colour that each pixel of (N, B, H, W) sees."""
    return constant(_RGGB, mosaics.device).view(2, 2, 3).repeat(*(side // 2 for side in mosaics.shape[2:]), 1)


def _local_sum(images: Tensor) -> Tensor:
    """Return the sum over 3x3 pixels of (..., H, W, 3)."""
    planes = images.movedim(-1, -3)
    return functional.avg_pool2d(planes.flatten(0, -3), 3, 1, 1, divisor_override=1).view(planes.shape).movedim(-3, -1)


def _estimate(meas: Tensor, mask: Tensor) -> Tensor:
    """Return the paper's input, which is one projection from M y."""
    exposure = mask.sum(1, keepdim=True)
    first = mask * meas
    return first + mask * (meas - (mask * first).sum(1, keepdim=True)) / exposure.masked_fill(exposure == 0, 1)
