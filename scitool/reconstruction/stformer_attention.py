"""STFormer's two attentions (paper, equations 12 to 24). Parameters have the names of the published checkpoints."""

import functools
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

HEADS = 4
WINDOW = 7
_SHIFT = 3
# The authors add -100, whose exponential is a subnormal number: as good as zero, and very slow on Intel processors.
_BARRIER = -1000.0
_MAX_UNROLLED_PAIRS = 16 * 16 * 8  # Frames squared times a head's width.


class Band(NamedTuple):
    """Some windows of every frame."""

    rows: Tensor  # (N * B * windows * 49,), which token stands at each place
    inside: Tensor | None  # (windows * 49, 1), 0 at padding
    barrier: Tensor | None  # (windows, 1, 49, 49), _BARRIER between tokens that only the roll brought together


@functools.lru_cache(maxsize=16)
@torch.inference_mode(False)  # The cache may later serve training.
def bands(
    images: int, height: int, width: int, shifted: bool, windows_per_band: int, device: torch.device
) -> list[Band]:
    """Padding, rolling and cutting into windows as one gather."""

    def along(length: int) -> tuple[Tensor, Tensor]:
        padded = length + -length % WINDOW
        places = torch.arange(padded, device=device)
        return (places + _SHIFT * shifted) % padded, (places >= padded - WINDOW).int() + (places >= padded - _SHIFT)

    def windows(grid: Tensor) -> tuple[Tensor, ...]:
        """The last row and column come last, so that few bands have padding or a barrier."""
        cut = grid.unflatten(0, (-1, WINDOW)).unflatten(2, (-1, WINDOW)).transpose(1, 2).flatten(2)
        return torch.cat([cut[:-1, :-1].flatten(0, 1), cut[:-1, -1], cut[-1]]).split(windows_per_band)

    (y, y_region), (x, x_region) = along(height), along(width)
    inside = (y[:, None] < height) & (x < width)
    starts = torch.arange(images, device=device)[:, None] * height * width
    grids = ((y[:, None] * width + x) * inside, inside, y_region[:, None] * 3 + x_region)
    found = []
    for token, valid, region in zip(*map(windows, grids), strict=True):
        apart = region[:, None, :, None] != region[:, None, None, :]
        barrier = _BARRIER * apart if shifted and apart.any() else None
        found.append(Band((starts + token.flatten()).flatten(), None if valid.all() else valid.view(-1, 1), barrier))
    return found


def linear(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """For (windows, 49, C). On a CPU, a 1x1 convolution runs up to three times as fast as the matrix product."""
    if tokens.is_cuda or tokens.requires_grad:
        return functional.linear(tokens, weight, bias)
    output = functional.conv2d(tokens[:, None].permute(0, 3, 1, 2), weight[..., None, None], bias)
    return output.permute(0, 2, 3, 1)[:, 0]


class _Attention(nn.Module):
    def __init__(self, width: int, inner: int, offsets: int) -> None:
        super().__init__()
        self.relative_position_bias_table = nn.Parameter(torch.zeros(offsets, HEADS))
        self.qkv = nn.Linear(width, 3 * inner)
        self.proj = nn.Linear(inner, width)

    def scaled_qkv(self) -> tuple[Tensor, Tensor]:
        """The weight and bias with the scale folded into the queries. Both attentions use the spatial heads' scale."""
        scales = torch.ones_like(self.qkv.bias)
        scales[: len(scales) // 3] = (self.qkv.in_features / HEADS) ** -0.5
        return self.qkv.weight * scales[:, None], self.qkv.bias * scales

    def project(self, mixed: Tensor) -> Tensor:
        return linear(mixed, self.proj.weight, self.proj.bias)


class SpatialAttention(_Attention):
    def __init__(self, width: int) -> None:
        super().__init__(width, width, (2 * WINDOW - 1) ** 2)

    def position_bias(self) -> Tensor:
        places = torch.arange(WINDOW**2, device=self.qkv.bias.device)
        rows, columns = (each[:, None] - each + WINDOW - 1 for each in (places // WINDOW, places % WINDOW))
        return self.relative_position_bias_table[rows * (2 * WINDOW - 1) + columns].permute(2, 0, 1).contiguous()


class TemporalAttention(_Attention):
    def __init__(self, width: int, frames: int) -> None:
        super().__init__(width, width // 2, 2 * frames - 1)

    def position_bias(self, frames: int) -> Tensor:
        """Frames further apart than the table reaches share its last entry, lowered so that they do not outvote."""
        reach = len(self.relative_position_bias_table) // 2
        places = torch.arange(frames, device=self.qkv.bias.device)
        offsets = places[:, None] - places
        bias = self.relative_position_bias_table[offsets.clamp(-reach, reach) + reach].permute(2, 0, 1)
        return bias - 0.25 * (offsets.abs() - reach).clamp(min=0)


def attend_in_windows(qkv: Tensor, bias: Tensor, barrier: Tensor | None) -> Tensor:
    """(windows, 49, 3C) -> (windows, 49, C)."""
    bias = (bias[None] if barrier is None else bias + barrier).to(qkv.dtype)
    if barrier is not None:
        bias = bias.repeat(len(qkv) // len(barrier), 1, 1, 1)
    heads = qkv.unflatten(-1, (3, HEADS, -1))
    if qkv.is_cuda:
        query, key, value = heads.permute(2, 0, 3, 1, 4).unbind()
        bias = bias.expand(len(qkv), -1, -1, -1)
        return functional.scaled_dot_product_attention(query, key, value, bias, scale=1).transpose(1, 2).flatten(2)
    if qkv.requires_grad:
        query, key, value = heads.permute(2, 0, 3, 1, 4).unbind()
        return ((query @ key.mT + bias).softmax(-1, qkv.dtype) @ value).transpose(1, 2).flatten(2)
    # One head at a time, the matrix products read their operands where they lie.
    parts = zip((head.unbind(2) for head in heads.unbind(3)), bias.unbind(1), strict=True)
    return torch.cat([torch.baddbmm(own, query, key.mT).softmax(-1) @ value for (query, key, value), own in parts], -1)


def attend_in_time(qkv: Tensor, bias: Tensor) -> Tensor:
    """(N, B, pixels, 3c) -> (N, B, pixels, c)."""
    count, frames, pixels, _ = qkv.shape
    heads = qkv.unflatten(-1, (3, HEADS, -1))
    if qkv.is_cuda or frames**2 * heads.shape[-1] > _MAX_UNROLLED_PAIRS:
        query, key, value = heads.permute(3, 0, 2, 4, 1, 5).flatten(1, 2)
        mixed = (query @ key.mT + bias.to(qkv.dtype)).softmax(-1, qkv.dtype) @ value
        return mixed.unflatten(0, (count, pixels)).permute(0, 3, 1, 2, 4).flatten(3)
    # The matrices are too small for a CPU's matrix product, so multiply and add with the pixels innermost.
    query, key, value = qkv.transpose(2, 3).contiguous().unflatten(2, (3, HEADS, -1)).unbind(2)
    scores = bias.permute(1, 2, 0)[..., None].to(qkv.dtype)
    for query_part, key_part in zip(query[:, :, None].unbind(4), key[:, None].unbind(4), strict=True):
        scores = torch.addcmul(scores, query_part, key_part)
    mixed = qkv.new_zeros(())
    for share, frame in zip(
        scores.softmax(2, qkv.dtype)[..., None, :].unbind(2), value[:, None].unbind(2), strict=True
    ):
        mixed = torch.addcmul(mixed, share, frame)
    return mixed.flatten(2, 3).transpose(2, 3)
