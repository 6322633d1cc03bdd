"""STFormer's two attentions (paper, equations 12 to 24). Parameters have the names of the published checkpoints."""

import functools
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.kernels.layout import BARRIER, HEADS

WINDOW = 7
_SHIFT = 3
_MAX_FUSED_BATCH = 65_535  # A CUDA launch has no more blocks along the axis that the fused kernels give to sequences.


class Windows(NamedTuple):
    """This is how a frame is cut into windows of 7x7 tokens."""

    places: Tensor  # (windows, 49), the pixel that stands at each place, or -1 for padding
    regions: Tensor  # (windows, 49), which differ between tokens that only the roll brought together


@functools.lru_cache(maxsize=128)  # Captured training steps keep pointers to these, for every shape.
@torch.inference_mode(False)  # The cache may later serve training.
def cut_windows(height: int, width: int, shifted: bool, device: torch.device) -> Windows:
    """Return the padding, the rolling and the cutting into windows as one index."""

    def along(length: int) -> tuple[Tensor, Tensor]:
        padded = length + -length % WINDOW
        places = torch.arange(padded, device=device)
        return (places + _SHIFT * shifted) % padded, (places >= padded - WINDOW).int() + (places >= padded - _SHIFT)

    def cut(grid: Tensor) -> Tensor:
        return grid.unflatten(0, (-1, WINDOW)).unflatten(2, (-1, WINDOW)).transpose(1, 2).reshape(-1, WINDOW**2)

    (y, y_region), (x, x_region) = along(height), along(width)
    places = torch.where((y[:, None] < height) & (x < width), y[:, None] * width + x, -1)
    return Windows(cut(places).contiguous(), cut(y_region[:, None] * 3 + x_region) * shifted)


class Attention(nn.Module):
    """This holds the parameters that spatial and temporal attention both have."""

    def __init__(self, width: int, inner: int, offsets: int) -> None:
        super().__init__()
        self.relative_position_bias_table = nn.Parameter(torch.zeros(offsets, HEADS))
        self.qkv = nn.Linear(width, 3 * inner)
        self.proj = nn.Linear(inner, width)
        self.attend = attend  # `with_kernels` puts a kernel here.

    def scaled_qkv(self) -> tuple[Tensor, Tensor]:
        """Return the weight and bias with the queries' scale folded in. Both attentions use the spatial scale."""
        scales = torch.ones_like(self.qkv.bias)
        scales[: len(scales) // 3].fill_((self.qkv.in_features / HEADS) ** -0.5)
        return self.qkv.weight * scales[:, None], self.qkv.bias * scales


class SpatialAttention(Attention):
    """Attends within each window of each frame."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, (2 * WINDOW - 1) ** 2)

    def position_bias(self) -> Tensor:
        """Return the learned bias for each head, query and key."""
        places = torch.arange(WINDOW**2, device=self.qkv.bias.device)
        rows, columns = (each[:, None] - each + WINDOW - 1 for each in (places // WINDOW, places % WINDOW))
        return self.relative_position_bias_table[rows * (2 * WINDOW - 1) + columns].permute(2, 0, 1).contiguous()

    def forward(self, tokens: Tensor, regions: Tensor) -> Tensor:
        """Return the attention's output for tokens of (N, B, windows, 49, C)."""
        qkv = functional.linear(tokens, *self.scaled_qkv()).flatten(0, 2)
        return self.proj(self.attend(qkv, self.position_bias(), regions)).view(tokens.shape)


class TemporalAttention(Attention):
    """Attends over the frames at each position, at half the width."""

    def __init__(self, width: int, frames: int) -> None:
        super().__init__(width, width // 2, 2 * frames - 1)

    def position_bias(self, frames: int) -> Tensor:
        """Return the learned bias. Frames beyond the table's reach share its last entry, lowered with distance."""
        reach = len(self.relative_position_bias_table) // 2
        places = torch.arange(frames, device=self.qkv.bias.device)
        offsets = places[:, None] - places
        bias = self.relative_position_bias_table[offsets.clamp(-reach, reach) + reach].permute(2, 0, 1)
        return bias - 0.25 * (offsets.abs() - reach).clamp(min=0)

    def forward(self, tokens: Tensor) -> Tensor:
        """Return the attention's output for tokens of (N, B, pixels, C)."""
        count, frames = tokens.shape[:2]
        qkv = functional.linear(tokens.transpose(1, 2).flatten(0, 1), *self.scaled_qkv())
        mixed = self.attend(qkv, self.position_bias(frames), qkv.new_zeros(1, frames))
        return self.proj(mixed).unflatten(0, (count, -1)).transpose(1, 2)


def attend(qkv: Tensor, bias: Tensor, regions: Tensor) -> Tensor:
    """Return (sequences, tokens, c), given qkv (sequences, tokens, 3c) and a bias (heads, queries, keys).

    Sequences take the rows of `regions`, (kinds, tokens), in turn, and tokens attend within their region only.
    """
    query, key, value = qkv.unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind()
    bias = (bias + BARRIER * (regions[:, None, :, None] != regions[:, None, None, :])).to(qkv.dtype)
    if len(regions) == 1:  # As over time, where sequences are too many and too short for the fused kernels.
        mixed = (query @ key.mT + bias).softmax(-1, qkv.dtype) @ value
    else:
        kinds = torch.arange(len(qkv), device=qkv.device) % len(bias)
        parts = zip(*(each.split(_MAX_FUSED_BATCH) for each in (query, key, value, kinds)), strict=True)
        mixed = torch.cat(
            [functional.scaled_dot_product_attention(q, k, v, bias[kind], scale=1) for q, k, v, kind in parts]
        )
    return mixed.transpose(1, 2).flatten(2)


def attend_in_windows(tokens: Tensor, windows: Windows, attention: SpatialAttention) -> Tensor:
    """Apply a spatial attention to tokens of (N, B, pixels, C), window by window."""
    places = windows.places.flatten()
    gathered = tokens.index_select(2, places.clamp(min=0)) * (places >= 0)[:, None]
    attended = attention(gathered.unflatten(2, windows.places.shape), windows.regions).flatten(2, 3)
    return attended.index_select(2, places.argsort()[-tokens.shape[2] :])
