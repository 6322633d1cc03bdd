"""What a head was trained on, kept as the encoder's summaries of some of its pictures."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_EXAMPLES = 256
_NEAREST = 3


class Memory(nn.Module):
    """It picks among heads, and tells when a picture is like nothing that any of them saw."""

    examples: Tensor  # Rows of zeros are unused.

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("examples", torch.zeros(_EXAMPLES, channels))

    def remember(self, numbers: list[int], summaries: Tensor) -> None:
        for number, summary in zip(numbers, _directions(summaries), strict=True):
            self.examples[number % _EXAMPLES] = summary


def likenesses(memories: Sequence[Memory | None], summary: Tensor) -> list[float]:
    """A picture's mean cosine to each memory's nearest examples, or 1 where there are none.

    Channels are first brought to one size, since a few of Swin's are so large that all pictures look alike.
    """
    kept = [each.examples[each.examples.any(1)] if each else summary.new_zeros(0, summary.numel()) for each in memories]
    size = torch.cat(kept).square().mean(0).sqrt() + 1e-9

    def likeness(examples: Tensor) -> float:
        cosines = _directions(examples / size) @ _directions(summary / size)[0]
        return float(cosines.topk(min(_NEAREST, len(examples))).values.mean())

    return [likeness(each) if len(each) else 1.0 for each in kept]


def _directions(summaries: Tensor) -> Tensor:
    return functional.normalize(summaries.detach().float().flatten(1))
