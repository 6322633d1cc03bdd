"""Muon for weight matrices and Adam for the rest.

Muon (Jordan et al., 2024) steps along the orthogonalised momentum. PyTorch's own takes only 2-D parameters, one at a
time; here convolutions of one shape go as a batch, which matters when a whole step takes a tenth of a second.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_VARIANCE_DECAY = 0.99
_WEIGHT_DECAY = 0.1
_MIN_MATRIX_SIDE = 16  # Thinner ones are output layers, which orthogonal steps would shake.
_ADAM_STEP = 0.2  # The root mean square of a typical one, over the rate.
_ADAM_MOMENTS = {"mean": "exp_avg", "square": "exp_avg_sq"}  # A checkpoint's names, and PyTorch's.


class AdamMoments:
    """Adam for some of a model's parameters, with a state that a checkpoint can hold."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._parameters = parameters
        self._adam = torch.optim.Adam(parameters, betas=(_MOMENTUM, _VARIANCE_DECAY), eps=1e-10, foreach=True)
        flat = torch.zeros(sum(each.numel() for each in parameters))
        self.load({"steps": torch.zeros(()), "mean": flat, "square": flat})

    @property
    def steps(self) -> int:
        """The number of steps taken so far."""
        return int(self._adam.state[self._parameters[0]]["step"])

    def state(self) -> dict[str, Tensor]:
        """Return the number of steps, and each moment of all parameters end to end."""
        adam = [self._adam.state[each] for each in self._parameters]
        moments = {name: torch.cat([each[key].flatten() for each in adam]) for name, key in _ADAM_MOMENTS.items()}
        return {"steps": adam[0]["step"], **moments}

    def load(self, state: dict[str, Tensor]) -> None:
        """Take up a state that `state` gave."""
        for parameter in self._parameters:
            self._adam.state[parameter] = {"step": state["steps"].clone()}
        for name, key in _ADAM_MOMENTS.items():
            parts = state[name].split([each.numel() for each in self._parameters])
            for parameter, part in zip(self._parameters, parts, strict=True):
                self._adam.state[parameter][key] = torch.empty_like(parameter).copy_(part.view(parameter.shape))

    def step(self, rate: float) -> None:
        """Change the parameters by their gradients, at this learning rate."""
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()


class Optimiser:
    """Steps a model's weight matrices by Muon and its other parameters by Adam, at one rate."""

    def __init__(self, model: nn.Module, half_precision: bool, adam_only: bool = False) -> None:
        self._adam_share = 1 if adam_only else 0.5
        self._dtype = torch.bfloat16 if half_precision else torch.float32
        groups: dict[torch.Size, list[Tensor]] = defaultdict(list)
        others: list[Tensor] = []
        for parameter in (each for each in model.parameters() if each.requires_grad):
            is_matrix = parameter.ndim > 1 and min(len(parameter), parameter[0].numel()) >= _MIN_MATRIX_SIDE
            (groups[parameter.shape] if is_matrix and not adam_only else others).append(parameter)
        self._matrices = list(groups.values())
        self._momenta = [group[0].new_zeros(len(group), len(group[0]), group[0][0].numel()) for group in self._matrices]
        self._adam = AdamMoments(others)

    def state(self) -> dict[str, Tensor]:
        """Return the state as a checkpoint holds it: Adam's moments, and Muon's for each shape."""
        return self._adam.state() | {f"momentum{number}": momentum for number, momentum in enumerate(self._momenta)}

    def load(self, state: dict[str, Tensor]) -> None:
        """Take up a state that `state` gave."""
        self._adam.load(state)
        for number, momentum in enumerate(self._momenta):
            momentum.copy_(state[f"momentum{number}"])

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Change the parameters by their gradients, at this learning rate."""
        for group, momentum in zip(self._matrices, self._momenta, strict=True):
            gradient = torch.stack([gradient_of(each).movedim(1, -1).flatten(1) for each in group])
            momentum.mul_(_MOMENTUM).add_(gradient)
            directions = _orthogonalise(gradient.add_(momentum, alpha=_MOMENTUM), self._dtype)
            size = rate * _ADAM_STEP * max(directions.shape[1:]) ** 0.5
            for parameter, direction in zip(group, directions, strict=True):
                weights = parameter.movedim(1, -1)
                weights.mul_(1 - rate * _WEIGHT_DECAY).sub_(direction.reshape(weights.shape), alpha=size)
        self._adam.step(rate * self._adam_share)


def gradient_of(parameter: Tensor) -> Tensor:
    """Return a parameter's gradient, which is zero if the loss did not use it."""
    return torch.zeros_like(parameter) if parameter.grad is None else parameter.grad


def _orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Take five Newton-Schulz steps, which bring every singular value near 1."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    x = x.mT.contiguous() if tall else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x
