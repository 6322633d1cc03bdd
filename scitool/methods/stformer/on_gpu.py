"""STFormer on a GPU, with kernels in place of the plain attention and normalisation. They have gradients."""

import torch
from torch import Tensor, nn

from scitool.methods.stformer import attention, attention_triton
from scitool.methods.stformer.network import SIZES, Block, STFormer
from scitool.methods.stformer.norm_triton import Normalise


def use_kernels(network: STFormer) -> None:
    """They are laid out for the published widths."""
    if network.architecture.width not in {width for width, _ in SIZES.values()}:
        return
    for block in [each for each in network.modules() if isinstance(each, Block)]:
        block.attn.attend = block.time_attn.attend = _attend
        block.norm1, block.norm2 = _Norm(block.norm1), _Norm(block.norm2)


def _attend(qkv: Tensor, bias: Tensor, regions: Tensor) -> Tensor:
    suits_kernel = qkv.dtype != torch.float32 and qkv.shape[1] <= attention_triton.TILE
    return (attention_triton.Attend.apply if suits_kernel else attention.attend)(qkv, bias, regions)


class _Norm(nn.LayerNorm):
    """With the plain layer's own parameters, so that a checkpoint is the same."""

    def __init__(self, plain: nn.LayerNorm) -> None:
        super().__init__(len(plain.weight))
        self.weight, self.bias = plain.weight, plain.bias

    def forward(self, input: Tensor) -> Tensor:
        return Normalise.apply(input, self.weight, self.bias)
