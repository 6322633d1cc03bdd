"""Adapting a frozen encoder by low-rank updates (Hu et al., 2021), which are small enough to ship."""

from typing import Any

from torch import Tensor, nn

from scitool.depth.encoders import blocks_of

_GAIN = 4  # So that one learning rate suits the updates and the decoder.


class LowRankUpdate(nn.Module):
    """A low-rank update adds a small trained correction to a frozen layer's output. It starts at zero."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.down = nn.Linear(layer.in_features, rank, bias=False)
        self.up = nn.Linear(rank, layer.out_features, bias=False)
        nn.init.zeros_(self.up.weight)
        layer.register_forward_hook(self._add)

    def _add(self, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        return output + self.up(_GAIN * self.down(inputs[0]))


def adapt(encoder: Any, rank: int) -> nn.ModuleList:
    """Attach an update to each linear layer in the last two thirds of an encoder, and return the updates.

    The first blocks cost the most to train, and know least about depth. A `rank` of 0 attaches none.
    """
    return nn.ModuleList(LowRankUpdate(layer, rank) for layer in _adapted_layers(encoder) if rank)


def merged_weights(encoder: Any, updates: nn.ModuleList) -> dict[nn.Linear, Tensor]:
    """Return the weight that each adapted layer would need to do without its update."""
    pairs: Any = zip(_adapted_layers(encoder), updates, strict=False)
    return {layer: layer.weight + _GAIN * update.up.weight @ update.down.weight for layer, update in pairs}


def _adapted_layers(encoder: Any) -> list[nn.Linear]:
    blocks = blocks_of(encoder)
    return [each for block in blocks[len(blocks) // 3 :] for each in block.modules() if isinstance(each, nn.Linear)]
