"""What a head was trained on, kept as the encoder's summaries of some of its pictures."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_EXAMPLES = 256
_NEAREST = 3


class Memory(nn.Module):
    """It picks among heads, and tells when a picture is like nothing that any of them saw."""

    examples: Tensor
    usual: Tensor  # The likeness of a typical validation picture, or 0 before any training.

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("examples", torch.zeros(_EXAMPLES, channels))
        self.register_buffer("usual", torch.zeros(()))

    def remember(self, numbers: list[int], summaries: Tensor) -> None:
        for number, summary in zip(numbers, _directions(summaries), strict=True):
            self.examples[number % _EXAMPLES] = summary

    def likeness(self, summaries: Tensor) -> Tensor:
        """Each picture's mean cosine to its nearest examples."""
        return (_directions(summaries) @ self.examples.T).topk(_NEAREST).values.mean(1)


def _directions(summaries: Tensor) -> Tensor:
    return functional.normalize(summaries.detach().float().flatten(1))
