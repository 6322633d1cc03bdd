"""Multi-head attention as Triton kernels, in half precision. Short sequences share a tile of 64 tokens."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from scitool.kernels.layout import BARRIER, HEADS

TILE = 64
_TILES_PER_PROGRAM = 16  # They share one read of the bias, and one write of its gradient.
_BARRIER, _HEADS, _TILE = tl.constexpr(BARRIER), tl.constexpr(HEADS), tl.constexpr(TILE)


@triton.jit(do_not_specialize=["sequences", "length", "kinds"])
def _kernel(
    qkv: tl.tensor,
    bias: tl.tensor,
    regions: tl.tensor,
    mixed: tl.tensor,
    to_qkv: tl.tensor,
    to_bias: tl.tensor,
    sequences: tl.tensor,
    length: tl.tensor,
    kinds: tl.tensor,
    depth: tl.constexpr,
    padded_depth: tl.constexpr,
    tiles: tl.constexpr,
    is_gradient: tl.constexpr,
) -> None:
    """Write `mixed` or, with its gradient given in its place, write the other two."""
    head, program = tl.program_id(0) % _HEADS, tl.program_id(0) // _HEADS
    slots, channels, width = tl.arange(0, _TILE), tl.arange(0, padded_depth), _HEADS * depth
    per_tile, member, token = _TILE // length, slots // length, slots % length
    own_bias = tl.load(bias + (head * length + token[:, None]) * length + token[None, :])
    to_scores_total = tl.zeros((_TILE, _TILE), tl.float32)
    for tile in range(tiles):
        sequence = (program * tiles + tile) * per_tile + member
        is_real = (member < per_tile) & (sequence < sequences)
        region = tl.load(regions + sequence % kinds * length + token)
        row, column = (sequence.to(tl.int64) * length + token)[:, None], head * depth + channels[None, :]
        is_kept, at = is_real[:, None] & (channels[None, :] < depth), 3 * width * row + column
        query = tl.load(qkv + at, is_kept, 0.0)
        key = tl.load(qkv + at + width, is_kept, 0.0)
        value = tl.load(qkv + at + 2 * width, is_kept, 0.0)
        scores = tl.dot(query, tl.trans(key)) + own_bias
        scores = tl.where(region[:, None] == region[None, :], scores, scores + _BARRIER)
        scores = tl.where(member[:, None] == member[None, :], scores, -float("inf"))
        shares = tl.exp(scores - tl.max(scores, 1)[:, None])
        shares *= (1 / tl.sum(shares, 1))[:, None]
        if is_gradient:
            to_mixed = tl.load(mixed + width * row + column, is_kept, 0.0)
            to_shares = tl.dot(to_mixed, tl.trans(value))
            to_scores = shares * (to_shares - tl.sum(shares * to_shares, 1)[:, None])
            to_scores_total += to_scores
            rounded = to_scores.to(query.dtype)
            tl.store(to_qkv + at, tl.dot(rounded, key), is_kept)
            tl.store(to_qkv + at + width, tl.dot(tl.trans(rounded), query), is_kept)
            tl.store(to_qkv + at + 2 * width, tl.dot(tl.trans(shares.to(query.dtype)), to_mixed), is_kept)
        else:
            tl.store(mixed + width * row + column, tl.dot(shares.to(query.dtype), value), is_kept)
    if is_gradient:
        tl.store(to_bias + (tl.program_id(0) * _TILE + slots[:, None]) * _TILE + slots[None, :], to_scores_total)


def _programs(qkv: Tensor) -> int:
    """Return the number of programs that each head needs."""
    return triton.cdiv(len(qkv), TILE // qkv.shape[1] * _TILES_PER_PROGRAM)


def _launch(qkv: Tensor, bias: Tensor, regions: Tensor, *others: Tensor, is_gradient: bool) -> None:
    depth = qkv.shape[2] // (3 * HEADS)
    sizes = *qkv.shape[:2], len(regions), depth, max(16, triton.next_power_of_2(depth)), _TILES_PER_PROGRAM
    with torch.cuda.device_of(qkv):
        _kernel[(_programs(qkv) * HEADS,)](qkv, bias, regions, *others, *sizes, is_gradient, num_stages=2)


class Attend(torch.autograd.Function):
    """Computes attention with a bias and regions, for sequences of up to `TILE` tokens."""

    @staticmethod
    def forward(context: Any, qkv: Tensor, bias: Tensor, regions: Tensor) -> Tensor:
        """Return the attended values, (sequences, tokens, channels)."""
        qkv, bias, regions = qkv.contiguous(), bias.float().contiguous(), regions.int().contiguous()
        context.save_for_backward(qkv, bias, regions)
        mixed = qkv.new_empty(*qkv.shape[:2], qkv.shape[2] // 3)
        _launch(qkv, bias, regions, mixed, qkv, bias, is_gradient=False)
        return mixed

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        """Return the gradients of `qkv` and of the bias."""
        qkv, bias, regions = context.saved_tensors
        to_qkv, parts = torch.empty_like(qkv), bias.new_empty(_programs(qkv), HEADS, TILE, TILE)
        _launch(qkv, bias, regions, gradients[0].contiguous(), to_qkv, parts, is_gradient=True)
        length = qkv.shape[1]
        members = TILE // length
        used = parts.sum(0)[:, : members * length, : members * length]
        return to_qkv, used.reshape(HEADS, members, length, members, length).sum((1, 3)), None
