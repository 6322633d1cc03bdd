"""A sample of the pictures that a head was trained on, kept as the encoder's summaries of them.

Comparing a new picture with each head's sample chooses the head, and shows when a picture is like none of them.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_EXAMPLES = 256
_NEAREST = 3


class MemoryBank(nn.Module):
    """A memory bank holds the summaries of up to 256 training pictures, each scaled to length 1."""

    examples: Tensor  # Rows of zeros are unused.

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("examples", torch.zeros(_EXAMPLES, channels))

    def store(self, numbers: list[int], summaries: Tensor) -> None:
        """Keep the summaries of the training pictures with these numbers."""
        for number, summary in zip(numbers, _unit_vectors(summaries), strict=True):
            self.examples[number % _EXAMPLES] = summary


def similarities(banks: Sequence[MemoryBank], summary: Tensor) -> list[float]:
    """Return a picture's mean cosine similarity to each bank's nearest examples, or 1 for an empty bank.

    Channels are first brought to one size, since a few of Swin's are so large that all pictures would look alike.
    """
    kept = [each.examples[each.examples.any(1)] for each in banks]
    size = torch.cat(kept).square().mean(0).sqrt() + 1e-9

    def similarity(examples: Tensor) -> float:
        cosines = _unit_vectors(examples / size) @ _unit_vectors(summary / size)[0]
        return float(cosines.topk(min(_NEAREST, len(examples))).values.mean())

    return [similarity(each) if len(each) else 1.0 for each in kept]


def _unit_vectors(summaries: Tensor) -> Tensor:
    return functional.normalize(summaries.detach().float().flatten(1))
