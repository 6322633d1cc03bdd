"""Muon for weight matrices and Adam for the rest.

Muon (Jordan et al., 2024) steps along the orthogonalised momentum. PyTorch's own takes only 2-D parameters, one at a
time; here convolutions of one shape go as a batch, which matters when a whole step takes a tenth of a second.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_VARIANCE_DECAY = 0.99
_WEIGHT_DECAY = 0.1
_MIN_MATRIX_SIDE = 16  # Thinner ones are output layers, which orthogonal steps would shake.


class Optimiser:
    def __init__(self, model: nn.Module, half_precision: bool, adam_only: bool = False) -> None:
        self._adam_share = 1 if adam_only else 0.5
        self._dtype = torch.bfloat16 if half_precision else torch.float32
        groups: dict[torch.Size, list[Tensor]] = defaultdict(list)
        self._others: list[Tensor] = []
        for parameter in (each for each in model.parameters() if each.requires_grad):
            is_matrix = parameter.ndim > 1 and min(len(parameter), parameter[0].numel()) >= _MIN_MATRIX_SIDE
            (groups[parameter.shape] if is_matrix and not adam_only else self._others).append(parameter)
        self._matrices = list(groups.values())
        flat = torch.cat([each.detach().flatten() for each in self._others])
        self.state = {"steps": flat.new_zeros(()), "mean": torch.zeros_like(flat), "square": torch.zeros_like(flat)}
        for number, group in enumerate(self._matrices):
            self.state[f"momentum{number}"] = flat.new_zeros(len(group), len(group[0]), group[0][0].numel())

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for number, group in enumerate(self._matrices):
            gradient = torch.stack([_gradient(each).movedim(1, -1).flatten(1) for each in group])
            momentum = self.state[f"momentum{number}"].mul_(_MOMENTUM).add_(gradient)
            directions = _orthogonalise(gradient.add_(momentum, alpha=_MOMENTUM), self._dtype)
            size = rate * 0.2 * max(directions.shape[1:]) ** 0.5  # The root mean square of an Adam step.
            for parameter, direction in zip(group, directions, strict=True):
                weights = parameter.movedim(1, -1)
                weights.mul_(1 - rate * _WEIGHT_DECAY).sub_(direction.reshape(weights.shape), alpha=size)

        steps = self.state["steps"].add_(1)
        gradient = torch.cat([_gradient(each).flatten() for each in self._others])
        mean = self.state["mean"].lerp_(gradient, 1 - _MOMENTUM) / (1 - _MOMENTUM**steps)
        square = self.state["square"].lerp_(gradient.square(), 1 - _VARIANCE_DECAY) / (1 - _VARIANCE_DECAY**steps)
        updates = (mean / (square.sqrt() + 1e-10)).split([each.numel() for each in self._others])
        for parameter, update in zip(self._others, updates, strict=True):
            parameter.sub_(update.view(parameter.shape), alpha=rate * self._adam_share)


def _gradient(parameter: Tensor) -> Tensor:
    return torch.zeros_like(parameter) if parameter.grad is None else parameter.grad


def _orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    x = x.mT.contiguous() if tall else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x
