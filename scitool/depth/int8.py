"""Swapping 8-bit kernels into a SideRT network, for prediction on an x86 CPU."""

import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.depth.encoders import blocks_of
from scitool.depth.low_rank import merged_weights
from scitool.depth.sidert import SideRT
from scitool.kernels.cpu import token_attention, token_layers
from scitool.kernels.cpu.runtime.language import VECTOR_SIZE

_MOST_KEYS = 2048  # With more, too much of a softmax lies in shares that are too small for a byte.
_ACROSS_SEAM = -100.0  # Swin adds this to the score of two tokens that only its roll brought together.

KERNELS = (
    token_layers.pack_groups,
    token_layers.quantise_band,
    token_layers.multiply_band,
    token_attention.pack_head,
    token_attention.attend_band,
)

_Affine = tuple[Tensor, Tensor]  # A linear layer's weight and bias.


@torch.no_grad()
def with_kernels(model: SideRT) -> SideRT:
    """Return the network with its slowest layers replaced, in place. It can then no longer be trained or saved."""
    config, merged = model.encoder.config, merged_weights(model.encoder, model.updates)
    for block in blocks_of(model.encoder):
        layers = [each for each in block.modules() if isinstance(each, nn.Linear)]
        is_usual = config.hidden_act == "gelu" and not getattr(config, "use_swiglu_ffn", False)
        if is_usual and all(each.in_features % VECTOR_SIZE == 0 and each.bias is not None for each in layers):
            affines: list[_Affine] = [(merged.get(each, each.weight), each.bias) for each in layers]
            is_swin = config.model_type == "swin"
            block.forward = _SwinBlock(block, affines) if is_swin else _Dinov2Block(block, affines, config)
    for head in model.heads():
        _swap_decoder(head.decoder)
    return model


class _Linear(nn.Module):
    """This is a linear layer in 8-bit integers, and perhaps the GELU after it."""

    def __init__(self, weight: Tensor, bias: Tensor, then_gelu: bool = False) -> None:
        super().__init__()
        self.outputs, self.inputs = weight.shape
        self.matrix = token_layers.matrix_of(weight.detach().numpy(), bias.detach().numpy())
        self.then_gelu = then_gelu

    def forward(self, tokens: Tensor) -> Tensor:
        out = token_layers.linear(tokens.reshape(-1, self.inputs).contiguous().numpy(), self.matrix, self.then_gelu)
        return torch.from_numpy(out[:, : self.outputs].reshape(*tokens.shape[:-1], self.outputs))


def _attend(queries: Tensor, memory: Tensor, key_start: int, value_start: int, heads: int, depth: int) -> Tensor:
    """Attend as `token_attention.attention` does, for tensors of (N, tokens, channels) in and out."""
    if memory.shape[1] > _MOST_KEYS or depth % VECTOR_SIZE:
        parts = (queries, memory[..., key_start:], memory[..., value_start:])
        query, key, value = (each[..., : heads * depth].unflatten(2, (heads, depth)).transpose(1, 2) for each in parts)
        return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
    pairs = zip(queries.contiguous().numpy(), memory.contiguous().numpy(), strict=True)
    attended = (token_attention.attention(*pair, key_start, value_start, heads, depth) for pair in pairs)
    return torch.stack([torch.from_numpy(each) for each in attended]).flatten(2)


class _Block:
    """This holds a transformer block's layers. They are found by order, since `transformers` changes their names."""

    def __init__(self, block: nn.Module, layers: list[_Affine]) -> None:
        self.first_norm, self.second_norm = (each for each in block.modules() if isinstance(each, nn.LayerNorm))
        weights, biases = zip(*layers[:3], strict=True)
        self.qkv_bias = torch.cat(biases)
        self.qkv = _Linear(torch.cat(weights), self.qkv_bias)
        self.project, self.widen, self.narrow = _Linear(*layers[3]), _Linear(*layers[4], True), _Linear(*layers[5])

    def finish(self, tokens: Tensor, attended: Tensor) -> Tensor:
        """Add the attention's output to the tokens, and then the MLP's."""
        tokens = self.project(attended).add_(tokens)
        return self.narrow(self.widen(self.second_norm(tokens))).add_(tokens)


class _Dinov2Block(_Block):
    """This is a DINOv2 block, with its two layer scales folded into the layers before them."""

    def __init__(self, block: nn.Module, layers: list[_Affine], config: Any) -> None:
        gains = (value for name, value in block.named_parameters() if name.endswith("lambda1"))
        for number, gain in zip((3, 5), gains, strict=True):
            layers[number] = layers[number][0] * gain[:, None], layers[number][1] * gain
        super().__init__(block, layers)
        self.heads = config.num_attention_heads

    def __call__(self, tokens: Tensor, *_: Any, **__: Any) -> Tensor:
        qkv, width = self.qkv(self.first_norm(tokens)), tokens.shape[2]
        return self.finish(tokens, _attend(qkv, qkv, width, 2 * width, self.heads, width // self.heads))


class _SwinBlock(_Block):
    """This is a Swin block. One gather pads, rolls and cuts its windows, which are too short to gain from bytes."""

    def __init__(self, block: Any, layers: list[_Affine]) -> None:
        super().__init__(block, layers)
        self.side, self.shift = int(block.window_size), int(block.shift_size)
        table = next(value for name, value in block.named_parameters() if name.endswith("bias_table"))
        places = torch.cartesian_prod(*[torch.arange(self.side)] * 2)
        down, across = (places[:, None] - places + self.side - 1).unbind(2)
        self.bias = table[down * (2 * self.side - 1) + across].permute(2, 0, 1).contiguous()[None]

    def __call__(self, tokens: Tensor, size: tuple[int, int], *_: Any, **__: Any) -> tuple[Tensor, None]:
        sources, returns, seams = _windows(*size, self.side, self.shift)
        bias, attended = self.bias + seams if self.shift else self.bias, []
        for qkv in self.qkv(self.first_norm(tokens)):
            windows = qkv.index_select(0, sources.clamp(0))
            windows[sources < 0] = self.qkv_bias  # Padding is zero before the layer.
            parts = windows.view(len(seams), self.side**2, 3, bias.shape[1], -1).permute(2, 0, 3, 1, 4)
            out = functional.scaled_dot_product_attention(parts[0], parts[1], parts[2], bias)
            attended.append(out.transpose(1, 2).reshape(len(sources), -1).index_select(0, returns))
        return self.finish(tokens, torch.stack(attended)), None


@functools.lru_cache(maxsize=16)
def _windows(height: int, width: int, side: int, shift: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the token at each place in the windows (-1 for padding), each token's place, and the windows' masks."""

    def cut(grid: Tensor) -> Tensor:
        return grid.unflatten(1, (-1, side)).unflatten(0, (-1, side)).transpose(1, 2).reshape(-1, side * side)

    tokens = torch.arange(height * width).view(height, width)
    padded = functional.pad(tokens, (0, -width % side, 0, -height % side), value=-1)
    sources = cut(padded.roll((-shift, -shift), (0, 1))).flatten()
    rows, columns = (torch.arange(length) >= length - shift for length in padded.shape)
    regions = cut(2 * rows[:, None] + columns)[:, None]
    return sources, sources.argsort()[-height * width :], _ACROSS_SEAM * (regions[..., None] != regions[:, :, None])


def _attend_across_scales(queries: Tensor, memory: Tensor, _: Tensor) -> Tensor:
    return _attend(queries[:, 0], memory[:, 0], 0, 0, 1, memory.shape[3])


def _swap_decoder(decoder: Any) -> None:
    """Swap the layers that read the encoder. The refinements stay exact, since their noise would show in the map."""
    embeddings = [decoder.top]
    for attention in decoder.attentions:
        attention.attend = _attend_across_scales
        embeddings += [attention.fine, attention.coarse]
    for embedding in embeddings:
        if embedding.content.in_features % VECTOR_SIZE == 0:
            embedding.content = _Linear(embedding.content.weight, embedding.content.bias)
    last = decoder.refinements[-1]  # Nothing reads its features, so two layers at full size can be one.
    last.depth.bias = nn.Parameter(last.depth(last.mlp[-1].bias))
    last.depth.weight = nn.Parameter(last.depth.weight @ last.mlp[-1].weight)
    last.mlp[-1] = nn.Identity()
