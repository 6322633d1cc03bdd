"""What the decoder sees of an encoder: several blocks at each of four scales, and a summary of the picture.

A frozen encoder was not trained to keep depth in a stage's last block, so the blocks before it are read too.
"""

import math
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_DINOV2_TWELFTHS = ((3, 6), (7, 8), (9, 10), (11, 12))  # Of the way through the encoder.
_SWIN_TWELFTHS = ((12,), (12,), (2, 4, 6, 8, 10, 12), (6, 12))  # Of the way through each stage.


def channel_counts(encoder: Any) -> list[int]:
    """Return the number of channels in each map that `feature_maps` gives."""
    scales = _blocks_read(encoder)
    widths = (
        [encoder.config.embed_dim * 2**n for n in range(4)] if _is_swin(encoder) else [encoder.config.hidden_size] * 4
    )
    return [*(width * len(blocks) for width, blocks in zip(widths, scales, strict=True)), widths[-1]]


def feature_maps(encoder: Any, pixels: Tensor) -> list[Tensor]:
    """Run the encoder on pictures of (N, 3, H, W), and return the decoder's input.

    That is four normalised maps of (N, h, w, C), the finest first, and then the picture's summary, (N, 1, 1, C).
    """
    scales, tokens = _blocks_read(encoder), {}

    def keep(block: nn.Module, _: Any, output: Tensor | tuple[Tensor, ...]) -> None:
        values = output[0] if isinstance(output, tuple) else output
        tokens[block] = functional.layer_norm(values, values.shape[-1:])

    with ExitStack() as hooks:
        for block in {block for blocks in scales for block in blocks}:
            hooks.enter_context(block.register_forward_hook(keep))
        encoder(pixels)
    swin, maps = _is_swin(encoder), []
    for n, blocks in enumerate(scales):
        rows, columns = (side // (encoder.config.patch_size * (2**n if swin else 1)) for side in pixels.shape[2:])
        patches = torch.cat([tokens[block][:, -rows * columns :] for block in blocks], -1)
        maps.append(patches.unflatten(1, (rows, columns)))
    last = tokens[scales[-1][-1]]
    return [*maps, (last.mean(1) if swin else last[:, 0])[:, None, None]]  # DINOv2 has a class token.


def _is_swin(encoder: Any) -> bool:
    return bool(encoder.config.model_type == "swin")


def _blocks_read(encoder: Any) -> list[list[nn.Module]]:
    if _is_swin(encoder):
        stages = [module.blocks for module in encoder.modules() if hasattr(module, "blocks")]
    else:
        stages = [encoder.encoder.layer] * 4
    return [
        [stage[math.ceil(len(stage) * twelfth / 12) - 1] for twelfth in twelfths]
        for stage, twelfths in zip(stages, _SWIN_TWELFTHS if _is_swin(encoder) else _DINOV2_TWELFTHS, strict=True)
    ]
