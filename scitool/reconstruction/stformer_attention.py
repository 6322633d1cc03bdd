"""STFormer's two attentions (paper, equations 12 to 24). Parameters have the names of the published checkpoints."""

import functools
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.reconstruction import stformer_window_kernel as window_kernel
from scitool.reconstruction.attention_kernel import BARRIER, Attend

HEADS = 4
WINDOW = 7
_SHIFT = 3


class Windows(NamedTuple):
    places: Tensor  # (windows, 49), the pixel that stands at each place, or -1 for padding
    regions: Tensor  # (windows, 49), which differ between tokens that only the roll brought together


@functools.lru_cache(maxsize=16)
@torch.inference_mode(False)  # The cache may later serve training.
def cut_windows(height: int, width: int, shifted: bool, device: torch.device) -> Windows:
    """Padding, rolling and cutting into windows as one index."""

    def along(length: int) -> tuple[Tensor, Tensor]:
        padded = length + -length % WINDOW
        places = torch.arange(padded, device=device)
        return (places + _SHIFT * shifted) % padded, (places >= padded - WINDOW).int() + (places >= padded - _SHIFT)

    def cut(grid: Tensor) -> Tensor:
        return grid.unflatten(0, (-1, WINDOW)).unflatten(2, (-1, WINDOW)).transpose(1, 2).reshape(-1, WINDOW**2)

    (y, y_region), (x, x_region) = along(height), along(width)
    places = torch.where((y[:, None] < height) & (x < width), y[:, None] * width + x, -1)
    return Windows(cut(places).contiguous(), cut(y_region[:, None] * 3 + x_region) * shifted)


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


class SpatialAttention(_Attention):
    def __init__(self, width: int) -> None:
        super().__init__(width, width, (2 * WINDOW - 1) ** 2)

    def position_bias(self) -> Tensor:
        places = torch.arange(WINDOW**2, device=self.qkv.bias.device)
        rows, columns = (each[:, None] - each + WINDOW - 1 for each in (places // WINDOW, places % WINDOW))
        return self.relative_position_bias_table[rows * (2 * WINDOW - 1) + columns].permute(2, 0, 1).contiguous()

    def forward(self, tokens: Tensor, regions: Tensor) -> Tensor:
        """(N, B, windows, 49, C) -> the same."""
        qkv = functional.linear(tokens, *self.scaled_qkv()).flatten(0, 2)
        return self.proj(_attend(qkv, self.position_bias(), regions)).view(tokens.shape)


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

    def forward(self, tokens: Tensor) -> Tensor:
        """(N, B, pixels, C) -> the same."""
        count, frames = tokens.shape[:2]
        qkv = functional.linear(tokens.transpose(1, 2).flatten(0, 1), *self.scaled_qkv())
        mixed = _attend(qkv, self.position_bias(frames), qkv.new_zeros(1, frames))
        return self.proj(mixed).unflatten(0, (count, -1)).transpose(1, 2)


def _attend(qkv: Tensor, bias: Tensor, regions: Tensor) -> Tensor:
    return Attend.apply(qkv, bias, regions) if qkv.is_cpu else attend_on_gpu(qkv, bias, regions)


def attend_on_gpu(qkv: Tensor, bias: Tensor, regions: Tensor) -> Tensor:
    """The same as `Attend`."""
    query, key, value = qkv.unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind()
    bias = (bias + BARRIER * (regions[:, None, :, None] != regions[:, None, None, :])).to(qkv.dtype)
    if len(regions) == 1:  # As over time, where sequences are too many and too short for the fused kernels.
        mixed = (query @ key.mT + bias).softmax(-1, qkv.dtype) @ value
    else:
        bias = bias.repeat(len(qkv) // len(bias), 1, 1, 1)
        mixed = functional.scaled_dot_product_attention(query, key, value, bias, scale=1)
    return mixed.transpose(1, 2).flatten(2)


def add_attention(
    tokens: Tensor, windows: Windows, norm: nn.LayerNorm, space: SpatialAttention, time: TemporalAttention
) -> Tensor:
    """tokens + space(norm(tokens)) + time(norm(tokens)), for (N, B, pixels, C). It may reuse their memory."""
    if tokens.is_cpu and not tokens.requires_grad and tokens.dtype == torch.float32:
        qkv, qkv_bias = map(torch.cat, zip(space.scaled_qkv(), time.scaled_qkv(), strict=True))
        weights = window_kernel.Weights(
            torch.stack([norm.weight, norm.bias]),
            qkv.T,
            qkv_bias[None],
            torch.cat([space.proj.weight.T, time.proj.weight.T]),
            (space.proj.bias + time.proj.bias)[None],
            space.position_bias().mT,
            time.position_bias(tokens.shape[1]).mT,
        )
        tokens = tokens.contiguous()
        window_kernel.add_attention(tokens, *windows, weights)
        return tokens
    normed, places = norm(tokens), windows.places.flatten()
    gathered = normed.index_select(2, places.clamp(min=0)) * (places >= 0)[:, None]
    in_space = space(gathered.unflatten(2, windows.places.shape), windows.regions).flatten(2, 3)
    return tokens + in_space.index_select(2, places.argsort()[-tokens.shape[2] :]) + time(normed)
