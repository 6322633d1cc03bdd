"""SOAP (Vyas et al., 2024), which is Adam along the principal axes of each layer's gradients.

The default network's layers are small and their inputs are much alike, so those axes are cheap to find and worth
having. It reaches a given error in about four fifths of the steps that Muon takes.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from scitool.training.optimiser import AdamMoments, gradient_of

_MOMENTUM, _VARIANCE_DECAY, _EPSILON = 0.95, 0.99, 1e-10
_WEIGHT_DECAY = 0.02
_GATHERING_STEPS = 10  # These only gather gradients, so that the first axes mean something.
_STEPS_PER_TURN = 30
_MAX_HASTENED_RATE = 2e-3


class Soap:
    """Steps a model's layers by SOAP and its other parameters by Adam. A part's `rate_factor` hastens its layers."""

    def __init__(self, model: nn.Module) -> None:
        factors: dict[int, float] = {}
        for part in model.modules():
            if factor := getattr(part, "rate_factor", None):
                factors |= {id(layer): factor for layer in part.modules()}
        alike: dict[tuple[Any, ...], list[list[nn.Parameter]]] = defaultdict(list)
        for layer in model.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                parameters = list(layer.parameters(recurse=False))
                alike[factors.get(id(layer), 1), *(each.shape for each in parameters)].append(parameters)
        self._groups = [(key[0], _Layers(layers)) for key, layers in alike.items()]
        taken = {id(each) for layers in alike.values() for layer in layers for each in layer}
        self._adam = AdamMoments([each for each in model.parameters() if id(each) not in taken])

    def state(self) -> dict[str, Tensor]:
        """Return the state as a checkpoint holds it."""
        return self._adam.state() | self._own_state()

    def load(self, state: dict[str, Tensor]) -> None:
        """Take up a state that `state` gave."""
        self._adam.load(state)
        for name, own in self._own_state().items():
            own.copy_(state[name])

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Change the parameters by their gradients, at this learning rate."""
        self._adam.step(rate)
        for factor, group in self._groups:
            group.step(self._adam.steps, max(rate, min(factor * rate, _MAX_HASTENED_RATE)))

    def _own_state(self) -> dict[str, Tensor]:
        states = (group.state() for _, group in self._groups)
        return {f"{name}{number}": value for number, each in enumerate(states) for name, value in each.items()}


class _Layers:
    """Layers of one shape, as a batch of matrices. A layer's bias is its last column."""

    def __init__(self, layers: list[list[nn.Parameter]]) -> None:
        self._layers = layers
        self._mean = torch.zeros_like(self._gradients())
        self._square = torch.zeros_like(self._mean)  # Along the axes.
        # Each pair is for the outputs and for the inputs.
        self._covariances = [self._mean.new_zeros(len(layers), side, side) for side in self._mean.shape[1:]]
        self._axes = [torch.zeros_like(each) for each in self._covariances]

    def state(self) -> dict[str, Tensor]:
        names = "mean", "square", "output_covariance", "input_covariance", "output_axes", "input_axes"
        return dict(zip(names, (self._mean, self._square, *self._covariances, *self._axes), strict=True))

    def step(self, number: int, rate: float) -> None:
        gradients, (left, right), taken = self._gradients(), self._axes, number - _GATHERING_STEPS
        if taken > 0:
            self._mean.lerp_(gradients, 1 - _MOMENTUM)
            self._square.lerp_((left.mT @ gradients @ right).square(), 1 - _VARIANCE_DECAY)
            directions = left @ (left.mT @ self._mean @ right / (self._square.sqrt() + _EPSILON)) @ right.mT
            size = rate * (1 - _VARIANCE_DECAY**taken) ** 0.5 / (1 - _MOMENTUM**taken)
            for layer, direction in zip(self._layers, directions, strict=True):
                layer[0].mul_(1 - rate * _WEIGHT_DECAY)
                for each, part in zip(layer, direction.split([each[0].numel() for each in layer], 1), strict=True):
                    each.sub_(part.reshape(each.shape), alpha=size)
        for covariance, side in zip(self._covariances, (gradients, gradients.mT), strict=True):
            covariance.baddbmm_(side, side.mT, beta=_VARIANCE_DECAY)
        if taken == 0:
            for axes, covariance in zip(self._axes, self._covariances, strict=True):
                axes.copy_(torch.linalg.eigh(covariance.double()).eigenvectors.flip(-1))
        elif taken > 0 and taken % _STEPS_PER_TURN == 0:
            self._turn_axes()

    def _turn_axes(self) -> None:
        """Take one step of power iteration, with the axes and their variances sorted largest first."""
        for axis, (axes, covariance) in enumerate(zip(self._axes, self._covariances, strict=True), start=1):
            turned = covariance @ axes
            order = (turned * axes).sum(1).argsort(1, descending=True)
            self._square.copy_(self._square.take_along_dim(order.unsqueeze(3 - axis), axis))
            axes.copy_(torch.linalg.qr(turned.take_along_dim(order[:, None], 2)).Q)

    def _gradients(self) -> Tensor:
        rows = ([gradient_of(each).reshape(len(each), -1) for each in layer] for layer in self._layers)
        return torch.stack([torch.cat(each, 1) for each in rows])
