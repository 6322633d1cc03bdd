"""Layer normalisation as Triton kernels. PyTorch's gives each token a whole block of threads, and ours are short."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_VALUES_PER_PROGRAM = 8192
_EPSILON = tl.constexpr(1e-5)


@triton.jit(do_not_specialize=["count"])
def _kernel(
    tokens: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    normed: tl.tensor,
    to_tokens: tl.tensor,
    to_parameters: tl.tensor,
    count: tl.tensor,
    width: tl.constexpr,
    rows: tl.constexpr,
    is_gradient: tl.constexpr,
) -> None:
    """Write `normed` or, with its gradient given in its place, write the other two."""
    row, channels = (tl.program_id(0).to(tl.int64) * rows + tl.arange(0, rows))[:, None], tl.arange(0, width)
    at, is_real, gain = row * width + channels[None, :], row < count, tl.load(weight + channels)[None, :]
    values = tl.load(tokens + at, is_real, 0.0).to(tl.float32)
    values -= tl.sum(values, 1)[:, None] / width
    scale = tl.rsqrt(tl.sum(values * values, 1) / width + _EPSILON)[:, None]
    values *= scale
    if is_gradient:
        given = tl.load(normed + at, is_real, 0.0).to(tl.float32)
        tl.store(to_parameters + 2 * tl.program_id(0) * width + channels, tl.sum(given * values, 0))
        tl.store(to_parameters + (2 * tl.program_id(0) + 1) * width + channels, tl.sum(given, 0))
        given *= gain
        explained = (tl.sum(given, 1)[:, None] + values * tl.sum(given * values, 1)[:, None]) / width
        tl.store(to_tokens + at, (given - explained) * scale, is_real)
    else:
        tl.store(normed + at, values * gain + tl.load(bias + channels)[None, :], is_real)


def _programs(tokens: Tensor) -> int:
    return triton.cdiv(tokens.numel(), _VALUES_PER_PROGRAM)


def _launch(tokens: Tensor, *others: Tensor, is_gradient: bool) -> None:
    width = tokens.shape[-1]
    sizes = tokens.numel() // width, width, _VALUES_PER_PROGRAM // width
    with torch.cuda.device_of(tokens):
        _kernel[(_programs(tokens),)](tokens, *others, *sizes, is_gradient, num_warps=8)


class Normalise(torch.autograd.Function):
    """Normalises over the last axis, whose length is a power of two. The result keeps the tokens' type."""

    @staticmethod
    def forward(context: Any, tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Return the normalised tokens, scaled and offset."""
        tokens = tokens.contiguous()
        context.save_for_backward(tokens, weight, bias)
        normed = torch.empty_like(tokens)
        _launch(tokens, weight, bias, normed, tokens, weight, is_gradient=False)
        return normed

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        """Return the gradients of the tokens, the scale and the offset."""
        tokens, weight, bias = context.saved_tensors
        to_tokens, parts = torch.empty_like(tokens), weight.new_empty(_programs(tokens), 2, len(weight))
        _launch(tokens, weight, bias, gradients[0].contiguous(), to_tokens, parts, is_gradient=True)
        return to_tokens, *parts.sum(0)
