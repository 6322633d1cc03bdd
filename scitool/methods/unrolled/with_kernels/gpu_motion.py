"""Following motion on a GPU, where the plain code's many tiny matrix products would take most of the network's time."""

from functools import cache, cached_property, partial
from typing import Any

import torch
from torch import Tensor

from scitool.core.devices import constant
from scitool.kernels.gpu.correspondences import Route
from scitool.kernels.layout import REACH
from scitool.methods.learned.self_test import kernel_agrees, sample
from scitool.methods.unrolled import tracks
from scitool.methods.unrolled.correspondences import Correspondences, shift_gradient, summed_by_block
from scitool.methods.unrolled.motion import Tracker

_RIGHT_AND_DOWN = (1.0, 0.0, 0.0, 1.0)  # A neighbour in space is a shift by one pixel, within the same frame.


class GpuCorrespondences(Correspondences):
    """These give the plain class's results, to rounding."""

    def differences(self, frames: Tensor) -> list[Tensor]:
        """Return the frame before and the frame after, each moved onto a frame, less that frame."""
        return list(_Differences.apply(frames, self.shifts[:, :, :2].contiguous(), REACH[:2]).unbind(2))

    def _along_all(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        return Route(self.shifts.contiguous(), REACH).differences(frames)

    def _smoothness_gradient(self, frames: Tensor, weights: Tensor, side: int) -> Tensor:
        route = self._sides[side], (*REACH[side::2], 0, 0)
        return _Adjoint.apply(weights * _Differences.apply(frames, *route), *route)

    @cached_property
    def _sides(self) -> list[Tensor]:
        in_space = constant(_RIGHT_AND_DOWN, self.shifts.device).view(2, 2, 1, 1).expand_as(self.shifts[:, :, :2])
        return [torch.cat([self.shifts[:, :, side::2], in_space], 2).contiguous() for side in (0, 1)]


class _Differences(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, frames: Tensor, shifts: Tensor, reaches: tuple[int, ...]) -> Tensor:
        context.route = Route(shifts.detach(), reaches)
        context.save_for_backward(frames if shifts.requires_grad else None)
        return context.route.differences(frames)[0]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (frames,), route = context.saved_tensors, context.route
        return route.adjoint(gradients[0]), None if frames is None else _to_shifts(route, frames, gradients[0]), None


class _Adjoint(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, forces: Tensor, shifts: Tensor, reaches: tuple[int, ...]) -> Tensor:
        context.route = Route(shifts.detach(), reaches)
        context.save_for_backward(forces if shifts.requires_grad else None)
        return context.route.adjoint(forces)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (forces,), route = context.saved_tensors, context.route
        to_shifts = None if forces is None else _to_shifts(route, gradients[0], forces)
        return route.differences(gradients[0])[0], to_shifts, None


def _to_shifts(route: Route, frames: Tensor, forces: Tensor) -> Tensor:
    """Return the gradient of sum(forces * differences(frames)) with respect to the route's shifts."""

    def score(shifts: Tensor) -> Tensor:
        return summed_by_block(forces * Route(shifts, route.reaches).differences(frames)[0])

    return shift_gradient(score, route.shifts)


TRACKER = Tracker(GpuCorrespondences, partial(tracks.refine, kind=GpuCorrespondences))


@cache
def is_trusted(device: str) -> bool:
    """Return whether the kernel, in both of its directions, agrees with plain PyTorch on this device."""

    def gradient(kind: type[Correspondences], frames: Tensor, weights: Tensor, shifts: Tensor) -> Tensor:
        return kind(shifts.detach())._smoothness_gradient(frames, weights, side=1)

    with torch.inference_mode(False):
        shifts = sample(device, 1, 4, len(REACH), 2, 2, 3, scale=2).detach()
    inputs = sample(device, 1, 4, 8, 12), sample(device, 1, 4, 5, 8, 12), shifts
    return kernel_agrees(
        "motion", partial(gradient, GpuCorrespondences), partial(gradient, Correspondences), inputs, 1e-3
    )
