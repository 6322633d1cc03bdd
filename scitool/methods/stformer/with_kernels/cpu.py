"""STFormer on a CPU, with kernels in place of the plain attention."""

import torch
from torch import Tensor, nn

from scitool.kernels.cpu import window_attention
from scitool.kernels.cpu.attention import Attend
from scitool.kernels.cpu.runtime.kernel import prepare
from scitool.methods.stformer.attention import Attention, cut_windows
from scitool.methods.stformer.network import Block, STFormer


def use_attention_kernel(network: STFormer) -> None:
    """Swap in the attention kernel. It has a gradient, so the network can still be trained."""
    for module in network.modules():
        if isinstance(module, Attention):
            module.attend = Attend.apply


def fuse_blocks(network: STFormer) -> None:
    """Swap in blocks that solve in float32 and in place. The network can no longer be trained or saved."""
    prepare([window_attention.attend_in_windows])
    for layer in network.layers:
        layer.blocks = nn.Sequential(*(_FusedBlock(each) for each in layer.modules() if isinstance(each, Block)))


class _FusedBlock(nn.Module):
    """A block that works in place, with its first half in one kernel."""

    def __init__(self, plain: Block) -> None:
        super().__init__()
        self.plain = plain

    def forward(self, tokens: Tensor) -> Tensor:
        """Return the block's output in the tokens' own memory."""
        space, time, norm = self.plain.attn, self.plain.time_attn, self.plain.norm1
        qkv, qkv_bias = map(torch.cat, zip(space.scaled_qkv(), time.scaled_qkv(), strict=True))
        weights = window_attention.Weights(
            norm=torch.stack([norm.weight, norm.bias]),
            qkv=qkv.T,
            qkv_bias=qkv_bias[None],
            projection=torch.cat([space.proj.weight.T, time.proj.weight.T]),
            projection_bias=(space.proj.bias + time.proj.bias)[None],
            space_bias=space.position_bias().mT,
            time_bias=time.position_bias(tokens.shape[1]).mT,
        )
        tokens = tokens.contiguous()
        windows = cut_windows(*tokens.shape[2:4], self.plain.shifted, tokens.device)
        window_attention.add_attention(tokens.flatten(2, 3), windows.places, windows.regions, weights)
        for target, half in zip(tokens.chunk(2, -1), self.plain.ff(self.plain.norm2(tokens)), strict=True):
            target += half
        return tokens
