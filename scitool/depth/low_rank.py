"""Adapting a frozen encoder by low-rank updates (Hu et al., 2021), which are small enough to ship."""

from typing import Any

from torch import Tensor, nn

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
    blocks = [each for each in encoder.modules() if type(each).__name__ in ("Dinov2Layer", "SwinLayer")]
    layers = [each for block in blocks[len(blocks) // 3 :] for each in block.modules() if isinstance(each, nn.Linear)]
    return nn.ModuleList(LowRankUpdate(layer, rank) for layer in layers if rank)
