"""STFormer on a GPU, with kernels in place of the plain attention and normalisation. They have gradients."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.kernels.gpu.attention import TILE, Attend
from scitool.kernels.gpu.layer_norm import Normalise
from scitool.kernels.layout import HEADS
from scitool.methods.learned.self_test import kernel_agrees, sample
from scitool.methods.stformer import attention
from scitool.methods.stformer.network import SIZES, Block, STFormer


def use_kernels(network: STFormer, device: str) -> None:
    """Swap in each kernel that agrees with plain PyTorch on this device. They suit only the published widths."""
    if network.architecture.width not in {width for width, _ in SIZES.values()}:
        return
    channels = 4 * network.architecture.width
    for block in [each for each in network.modules() if isinstance(each, Block)]:
        if _attention_is_trusted(device, channels):
            block.attn.attend = block.time_attn.attend = _attend
        if _norm_is_trusted(device, channels):
            block.norm1, block.norm2 = _Norm(block.norm1), _Norm(block.norm2)


@cache
@torch.inference_mode(False)
def _attention_is_trusted(device: str, channels: int) -> bool:
    def fast(qkv: Tensor, bias: Tensor, regions: Tensor) -> Tensor:
        return Attend.apply(qkv.half(), bias, regions)

    def inputs(length: int, width: int, kinds: int) -> list[Tensor]:
        regions = torch.arange(kinds * length, device=device).view(kinds, length) % (2 * kinds - 1)
        return [sample(device, 4, length, 3 * width, scale=0.5), sample(device, HEADS, length, length), regions]

    shapes = (attention.WINDOW**2, channels, 2), (8, channels // 2, 1)  # In space, and over time.
    return all(kernel_agrees("attention", fast, attention.attend, inputs(*each), 0.01) for each in shapes)


@cache
def _norm_is_trusted(device: str, channels: int) -> bool:
    def plain(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.layer_norm(tokens, (channels,), weight, bias)

    inputs = sample(device, 37, channels), sample(device, channels), sample(device, channels, scale=0.5)
    return kernel_agrees("layer normalisation", Normalise.apply, plain, inputs, 1e-3)


def _attend(qkv: Tensor, bias: Tensor, regions: Tensor) -> Tensor:
    suits_kernel = qkv.dtype != torch.float32 and qkv.shape[1] <= TILE
    return (Attend.apply if suits_kernel else attention.attend)(qkv, bias, regions)


class _Norm(nn.LayerNorm):
    """Normalises by the kernel. It has the plain layer's own parameters, so that a checkpoint is the same."""

    def __init__(self, plain: nn.LayerNorm) -> None:
        super().__init__(len(plain.weight))
        self.weight, self.bias = plain.weight, plain.bias

    def forward(self, input: Tensor) -> Tensor:
        return Normalise.apply(input, self.weight, self.bias)
