"""SideRT's decoder (Shu, Chen, Chen, Ma, Wang and Ren, 2022). Its input is what `features.feature_maps` gives."""

import math
from collections.abc import Callable, Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

_TAIL_WIDTHS = (16, 8)
_POSITION_TERMS = 8
_TYPICAL_LOG_DEPTH = 1.0


def _resize(features: Tensor, size: Sequence[int]) -> Tensor:
    if tuple(features.shape[1:3]) == tuple(size):
        return features
    return functional.interpolate(features.permute(0, 3, 1, 2), tuple(size), mode="bilinear").permute(0, 2, 3, 1)


class _Embedding(nn.Module):
    """This is the paper's linear layer L, plus each token's place in the picture, which says much about a room."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.content = nn.Linear(channels, width)
        self.position = nn.Linear(_POSITION_TERMS, width, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        y, x = torch.meshgrid(
            *((torch.arange(n, device=features.device) + 0.5) / n for n in features.shape[1:3]), indexing="ij"
        )
        waves = torch.stack(
            [torch.cos(math.pi * k * axis) for axis in (y, x) for k in range(1, _POSITION_TERMS // 2 + 1)], -1
        )
        return self.content(features) + self.position(waves)


class _CrossScaleAttention(nn.Module):
    """This computes L(F1) + softmax(L(F1) L(F2)^T) L(F2), for a fine map F1 and a coarse one F2."""

    def __init__(self, fine_channels: int, coarse_channels: int, width: int) -> None:
        super().__init__()
        self.fine, self.coarse = _Embedding(fine_channels, width), _Embedding(coarse_channels, width)
        self.attend: Callable[..., Tensor] = functional.scaled_dot_product_attention

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        query, memory = self.fine(fine), self.coarse(coarse).flatten(1, 2)[:, None]
        with torch.autocast("cpu", enabled=False):  # A CPU's half-precision kernel is the slower one.
            tokens, memory = (each if each.is_cuda else each.float() for each in (query.flatten(1, 2)[:, None], memory))
            return query + self.attend(tokens, memory, memory).reshape(query.shape)


class _Refinement(nn.Module):
    """Two MLP layers refine the features, and a third gives this scale's change to the log depth."""

    def __init__(self, width: int, next_width: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(inplace=True), nn.Linear(2 * width, next_width))
        self.depth = nn.Linear(next_width, 1)
        nn.init.zeros_(self.depth.weight)
        nn.init.zeros_(self.depth.bias)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        refined = self.mlp(features)
        return refined, self.depth(refined).float()


class Decoder(nn.Module):
    """The decoder turns an encoder's feature maps into log depth, refining it from the coarsest scale to the finest."""

    def __init__(self, channels: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        self.top = _Embedding(channels[3], widths[3])
        self.summary = nn.Linear(channels[4], widths[3], bias=False)
        self.attentions = nn.ModuleList(
            _CrossScaleAttention(channels[n], channels[n + 1], widths[n]) for n in (2, 1, 0)
        )
        steps = [*reversed(widths), *_TAIL_WIDTHS, _TAIL_WIDTHS[-1]]
        self.refinements = nn.ModuleList(_Refinement(*steps[n : n + 2]) for n in range(len(steps) - 1))

    @torch.no_grad()
    def scale_depths(self, factor: float) -> None:
        """Multiply every predicted depth by a factor, as a start for training on scenes of another size."""
        cast(_Refinement, self.refinements[0]).depth.bias.add_(math.log(factor))

    def forward(self, maps: Sequence[Tensor], size: Sequence[int]) -> list[Tensor]:
        """Return log depth of (N, h, w) at each scale. The coarsest comes first, and the last has this `size`."""
        laterals = [attend(maps[2 - n], maps[3 - n]) for n, attend in enumerate(self.attentions)]
        between = [round(math.sqrt(side * fine)) for side, fine in zip(size, maps[0].shape[1:3], strict=True)]
        sizes = [*(each.shape[1:3] for each in laterals), between, size]
        features, log_depth = self.refinements[0](self.top(maps[3]) + self.summary(maps[4]))
        scales = [log_depth + _TYPICAL_LOG_DEPTH]
        for n, finer in enumerate(sizes):
            features = _resize(features, finer)
            features, change = self.refinements[n + 1](features + laterals[n] if n < len(laterals) else features)
            scales.append(_resize(scales[-1], finer) + change)
        return [each[..., 0] for each in scales]
