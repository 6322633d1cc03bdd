from copy import deepcopy

import torch
from torch import nn

from scitool.training.soap import Soap


def problem():
    """A layer whose inputs are much alike, and the layer that it is to become."""
    torch.manual_seed(0)
    model, wanted = (nn.Sequential(nn.Linear(8, 4), nn.PReLU(init=1)) for _ in range(2))
    inputs = torch.randn(256, 1) + 0.05 * torch.randn(256, 8)
    return model, inputs, wanted(inputs).detach()


def descend(model, step, inputs, targets, count):
    for _ in range(count):
        model.zero_grad()
        (loss := (model(inputs) - targets).square().mean()).backward()
        step()
    return loss.item()


def test_it_is_far_ahead_of_adam_where_the_inputs_are_alike():
    model, *data = problem()
    other = deepcopy(model)
    soap, adam = Soap(model), torch.optim.Adam(other.parameters(), 0.003)
    assert descend(model, lambda: soap.step(0.003), *data, 400) < descend(other, adam.step, *data, 400) / 3


def test_a_loaded_state_takes_the_same_steps_through_a_turn_of_the_axes():
    model, *data = problem()
    soap = Soap(model)
    descend(model, lambda: soap.step(0.01), *data, 25)
    resumed = Soap(other := deepcopy(model))
    resumed.load(soap.state())
    descend(model, lambda: soap.step(0.01), *data, 30)
    descend(other, lambda: resumed.step(0.01), *data, 30)
    torch.testing.assert_close(other.state_dict(), model.state_dict(), atol=0, rtol=0)
