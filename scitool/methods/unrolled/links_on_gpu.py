"""`links.py` on a GPU, where its many tiny matrix products would take most of the network's time."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from scitool.core.devices import constant
from scitool.methods.unrolled import links_triton, tracks
from scitool.methods.unrolled.links import REACH, Links
from scitool.methods.unrolled.motion import Tracker
from scitool.methods.unrolled.network import UnrolledNetwork

_RIGHT_AND_DOWN = (1.0, 0.0, 0.0, 1.0)  # A link in space is a shift by one pixel, within its own frame.


def use_link_kernels(network: nn.Module) -> None:
    if isinstance(network, UnrolledNetwork):
        network.tracker = Tracker(TritonLinks, partial(tracks.refine, links=TritonLinks))


@dataclass(frozen=True)
class _Route:
    """Some of the links."""

    shifts: Tensor
    reaches: tuple[int, ...]

    def differences(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """And which blocks have each link."""
        differences = frames.new_empty(*self.shifts.shape[:3], *frames.shape[2:])
        linked = frames.new_empty(*self.shifts.shape[:3], *self.shifts.shape[4:])
        self._launch(frames.contiguous(), differences, linked, is_adjoint=False)
        return differences, linked

    def adjoint(self, forces: Tensor) -> Tensor:
        frames = forces.new_zeros(*forces.shape[:2], *forces.shape[3:])
        self._launch(frames, forces.contiguous(), frames, is_adjoint=True)
        return frames

    def _launch(self, *arrays: Tensor, is_adjoint: bool) -> None:
        batch, count, links, _, rows, columns = self.shifts.shape
        blocks, reaches = batch * count * rows * columns, constant(self.reaches, self.shifts.device)
        size, warps = links_triton.BLOCKS, links_triton.WARPS
        with torch.cuda.device_of(self.shifts):
            links_triton.along_links[-(-blocks // size), links](
                *arrays, self.shifts, reaches, blocks, count, rows, columns, is_adjoint, size, num_warps=warps
            )


class _Differences(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, frames: Tensor, route: _Route) -> Tensor:
        context.route = route
        return route.differences(frames)[0]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.route.adjoint(gradients[0]), None


class _Adjoint(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, forces: Tensor, route: _Route) -> Tensor:
        context.route = route
        return route.adjoint(forces)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.route.differences(gradients[0])[0], None


class TritonLinks(Links):
    """The same results, to rounding."""

    def differences(self, frames: Tensor) -> list[Tensor]:
        return list(_Differences.apply(frames, _Route(self.shifts[:, :, :2].contiguous(), REACH[:2])).unbind(2))

    def _along_all(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        return _Route(self.shifts.contiguous(), REACH).differences(frames)

    def _tension(self, frames: Tensor, weights: Tensor, side: int) -> Tensor:
        return _Adjoint.apply(weights * _Differences.apply(frames, self._sides[side]), self._sides[side])

    @cached_property
    def _sides(self) -> list[_Route]:
        in_space = constant(_RIGHT_AND_DOWN, self.shifts.device).view(2, 2, 1, 1).expand_as(self.shifts[:, :, :2])
        return [
            _Route(torch.cat([self.shifts[:, :, side::2], in_space], 2).contiguous(), (*REACH[side::2], 0, 0))
            for side in (0, 1)
        ]
