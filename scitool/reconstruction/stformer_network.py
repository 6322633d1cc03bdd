"""STFormer (Wang, Cao, Zhong and Yuan, TPAMI 2023). Parameters have the names of the published checkpoints.

Tokens are (N, B, h, w, C): with channels last, convolutions and linear layers share one layout.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.reconstruction import stformer_attention as attention
from scitool.reconstruction.motion_start import smooth_along_flow
from scitool.reconstruction.network_inputs import Inputs, Operator

SIZES = {"S": (16, 4), "B": (64, 4), "L": (64, 8)}  # Base width and layers.
INPUT_CHANNELS = {"paper": 1, "gap-tv": 4, "gap-tv-flow": 7}
_TILE_VALUES = 2**26  # Voxels times the base width: about 2 GB of activations.


@dataclass(frozen=True)
class Architecture:
    width: int = 16
    layers: int = 4
    frames: int = 8
    colour: bool = False
    input: str = "paper"  # With any other, the network corrects a solver's frames, and its result is projected.

    @property
    def follows_motion(self) -> bool:
        return self.input == "gap-tv-flow"


def _channels_first(tokens: Tensor) -> Tensor:
    return tokens.permute(0, 4, 1, 2, 3)


def _channels_last(volumes: Tensor) -> Tensor:
    return volumes.permute(0, 2, 3, 4, 1)


def _convolutions(*layers: nn.Module) -> nn.Sequential:
    """With a LeakyReLU between each and the next."""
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


class _Block(nn.Module):
    """Equations 29 to 34."""

    def __init__(self, width: int, frames: int, shifted: bool) -> None:
        super().__init__()
        self.shifted = shifted
        self.norm1 = nn.LayerNorm(width)
        self.attn = attention.SpatialAttention(width)
        self.time_attn = attention.TemporalAttention(width, frames)
        self.norm2 = nn.LayerNorm(width)
        self.ff = _FeedForward(width // 2)

    def forward(self, tokens: Tensor) -> Tensor:
        windows = attention.cut_windows(*tokens.shape[2:4], self.shifted, tokens.device)
        attended = attention.add_attention(tokens.flatten(2, 3), windows, self.norm1, self.attn, self.time_attn)
        tokens = attended.view(tokens.shape)
        halves = self.ff(self.norm2(tokens))
        if tokens.requires_grad:
            return tokens + torch.cat(halves, -1)
        for target, half in zip(tokens.chunk(2, -1), halves, strict=True):
            target += half
        return tokens


class _Layer(nn.Module):
    def __init__(self, width: int, frames: int) -> None:
        super().__init__()
        self.blocks = nn.Sequential(_Block(width, frames, shifted=False), _Block(width, frames, shifted=True))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.blocks(tokens)


class STFormer(nn.Module):
    name = "stformer"
    patch_multiple = 2 * attention.WINDOW

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        d = architecture.width
        self.side_multiple = 4 if architecture.follows_motion else 2
        self.tile_voxels = _TILE_VALUES // max(d, 16)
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
            _conv(d, 3 if architecture.colour else 1, 3),
        )
        if architecture.input != "paper":
            self._start_as_identity()
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    @torch.no_grad()
    def _start_as_identity(self) -> None:
        """Let the first layer's features reach the last unchanged, and output nothing yet. It learns far sooner.

        Each feature travels as two channels of opposite sign, whose difference a LeakyReLU leaves linear.
        """
        for name, parameter in self.named_parameters():
            if name.endswith("bias") or name.startswith("conv2.6"):
                parameter.zero_()
            elif name.endswith("norm2.weight"):
                parameter.fill_(0.15)
            elif name.endswith("proj.weight") or not name.startswith("layers"):
                parameter.mul_(0.3)
        d, weights = self.architecture.width, dict(self.named_parameters())
        first = weights["token_gen.0.weight"]
        first[0::2, :, 2, 2, 2] += (
            torch.eye(d // 2, first.shape[1])
            + 0.5 * torch.randn(d // 2, first.shape[1]) * (torch.arange(d // 2) >= first.shape[1])[:, None]
        )
        first[1::2] = -first[0::2]
        through = torch.kron(torch.eye(2 * d), torch.tensor([[1.0, -1], [-1, 1]]))
        for name in ("token_gen.2", "token_gen.4", "conv2.2", "conv2.4"):
            middle = weights[f"{name}.weight"].shape[-1] // 2
            weights[f"{name}.weight"][:d, :d, middle, middle, middle] += through[:d, :d]
        weights["token_gen.8.weight"][..., 0, 0, 0] += through
        for cell in range(4):  # The strided layers fold a 2x2 cell into channels, and unfold it.
            for name, time in (("token_gen.6", 1), ("conv2.0", 0)):
                weights[f"{name}.weight"][cell * d : (cell + 1) * d, :d, time, 1 + cell // 2, 1 + cell % 2] += through[
                    :d, :d
                ]

    def transform(self, volumes: Tensor) -> Tensor:
        """The paper's network: (N, B, H, W, channels in) -> (N, B, H, W, channels out)."""
        # On a CPU, the bfloat16 gradient of a 3-D convolution is wrong with fewer frames than its kernel is long.
        with torch.autocast("cpu", enabled=torch.is_autocast_enabled("cpu") and volumes.shape[1] >= 5):
            tokens = _channels_last(functional.leaky_relu(self.token_gen(_channels_first(volumes)))).contiguous()
            return _channels_last(self.conv2(_channels_first(self.layers(tokens)))).float()

    def forward(self, inputs: Inputs) -> Tensor:
        """(N, B, H, W), or (N, B, H, W, 3) from an RGGB mosaic. H and W are multiples of `side_multiple`."""
        meas, mask = inputs.meas[:, None], inputs.mask
        if self.architecture.input == "paper":
            gain = inputs.mask_gain.view(-1, 1, 1, 1)
            return self.transform(_estimate(meas * gain, mask * gain)[..., None]).squeeze(-1)
        noise, start = inputs.noise.view(-1, 1, 1, 1), inputs.start
        operator = Operator(meas, mask, mask.square().sum(1, keepdim=True), noise.square())
        doubt = 4 * (noise / (operator.energy + 0.5).sqrt()).sqrt()
        motion_views = []
        if self.architecture.follows_motion:
            start, before, after = smooth_along_flow(start, operator)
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
            return frames + operator.correction(frames)
        # Each pixel's own colour starts from GAP-TV, and the other two from a local mean of their sites.
        sites = (
            torch.eye(3, device=start.device)[[0, 1, 1, 2]].view(2, 2, 3).repeat(*(n // 2 for n in start.shape[2:]), 1)
        )
        frames = (
            torch.where(sites > 0, start[..., None], _local_sum(start[..., None] * sites) / _local_sum(sites)) + change
        )
        return frames + sites * operator.correction((frames * sites).sum(-1))[..., None]


def _local_sum(images: Tensor) -> Tensor:
    """Over 3x3 pixels of (..., H, W, 3)."""
    planes = images.movedim(-1, -3)
    return functional.avg_pool2d(planes.flatten(0, -3), 3, 1, 1, divisor_override=1).view(planes.shape).movedim(-3, -1)


def _estimate(meas: Tensor, mask: Tensor) -> Tensor:
    """The paper's input: one projection from M y."""
    exposure = mask.sum(1, keepdim=True)
    first = mask * meas
    return first + mask * (meas - (mask * first).sum(1, keepdim=True)) / exposure.masked_fill(exposure == 0, 1)
