"""`links.py` on a CPU, through kernels that have gradients too."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scitool.core.arrays import Floats
from scitool.kernels.cpu.simd import LANES
from scitool.methods.learned.flow import smooth
from scitool.methods.unrolled import links_kernel, solve_kernel, tracks, tracks_kernel
from scitool.methods.unrolled.links import REACH, BlockSums, Links, Problem
from scitool.methods.unrolled.links_kernel import MARGIN

# The number of bands is fixed, so that their sum does not depend on the machine.
_BANDS, _LEAST_BANDED = 2, 96**2


class KernelLinks(Links):
    """The same results, to rounding."""

    def differences(self, frames: Tensor) -> list[Tensor]:
        return list(_Differences.apply(frames, self.shifts).unbind())

    def block_sums(self, frames: Tensor) -> BlockSums:
        return BlockSums(*_over_blocks(frames, self.shifts, len(BlockSums._fields)).unbind(3))

    def mismatches(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        squares, linked = _over_blocks(frames, self.shifts, 2).unbind(3)
        return squares, linked

    def loads(self, in_time: Tensor, in_space: Tensor) -> tuple[Tensor, Tensor]:
        load = functional.pad(in_time.unflatten(2, (-1, 2)).sum(2) + 2 * in_space, (0, 1, 0, 1))
        busier = in_time.new_empty(in_time.shape)
        solve_kernel.loads(in_time.shape[1], *map(_merged, (self.shifts, in_time, load, busier)))
        return busier, load[..., :-1, :-1].amax(2, keepdim=True)

    def solve(self, problem: Problem) -> Tensor:
        return _Solve.apply(self.shifts, *problem)


@torch.no_grad()
def refine_tracks(found: tracks.Tracks, frames: Tensor, gain: Tensor) -> tracks.Tracks:
    """`tracks.refine`, to rounding."""
    batch, count, links, _, rows, columns = found.shifts.shape
    if rows * columns < LANES:
        return tracks.refine(found, frames, gain)
    sums = _over_blocks(tracks.seen_by_refinement(found, frames), found.shifts, len(BlockSums._fields))
    least = (tracks.LEAST_MISMATCH / gain.square()).reshape(batch, -1).numpy()
    equations = np.empty((batch * count, links, tracks_kernel.TERMS, rows * columns), np.float32)
    joint = torch.empty(batch, count, tracks_kernel.TERMS, rows * columns)
    tracks_kernel.gather(_merged(sums), _merged(found.shifts), least, columns, equations, _merged(joint))
    velocity, shifts = torch.empty(found.velocity.shape), torch.empty(found.shifts.shape)
    arrays = smooth(smooth(joint, 1), 1), found.velocity, velocity.flatten(3), shifts
    tracks_kernel.solve(equations, *map(_merged, arrays))
    return tracks.Tracks(velocity, shifts, found.refinements + 1)


def _over_blocks(frames: Tensor, shifts: Tensor, results: int) -> Tensor:
    out = torch.empty(*frames.shape[:2], len(REACH), results, *shifts.shape[-2:])
    links_kernel.block_sums(frames.shape[1], _with_margin(_merged(frames)), _merged(shifts), _merged(out))
    return out


def _merged(tensor: Tensor) -> Floats:
    """With the first two axes as one."""
    return tensor.detach().contiguous().flatten(0, 1).numpy()


def _pixels(tensor: Tensor) -> Floats:
    """With rows and columns as one axis."""
    return tensor.detach().contiguous().flatten(2).numpy()


def _with_margin(frames: Floats) -> Floats:
    padded = np.empty((len(frames), *(side + 2 * MARGIN for side in frames.shape[1:])), np.float32)
    links_kernel.pad(frames, padded)
    return padded


def _folded(parts: Floats) -> Floats:
    frames = np.empty((parts.shape[1], *(side - 2 * MARGIN for side in parts.shape[2:])), np.float32)
    links_kernel.fold(parts, frames)
    return frames


class _Differences(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, frames: Tensor, shifts: Tensor) -> Tensor:
        padded, both = _with_margin(_merged(frames)), frames.new_empty(2, *frames.shape)
        context.shifts, context.padded_shape = _merged(shifts), padded.shape
        links_kernel.differences(frames.shape[1], padded, context.shifts, _merged(both))
        return both

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        shape, padded = gradients[0].shape[1:], np.zeros(context.padded_shape, np.float32)
        links_kernel.differences_gradient(
            shape[1], context.shifts, _merged(gradients[0]), padded, links_kernel.new_plan(context.shifts)
        )
        return torch.from_numpy(_folded(padded[None])).view(shape), None


@dataclass(frozen=True)
class _Iteration:
    """What the gradient needs of one."""

    side: int
    step: np.float32
    momentum: np.float32
    frames: Floats
    previous: Floats
    padded: Floats
    tension: Floats
    residual: Floats


class _Solver:
    """A problem as the kernels take it."""

    def __init__(self, shifts: Tensor, problem: Problem) -> None:
        self.problem, self.shape = problem, problem.start.shape
        self.shifts, self.weights = _merged(shifts), _merged(problem.weights)
        self.proposal, self.anchor, self.mask = map(_pixels, (problem.proposal, problem.anchor, problem.mask))
        self.meas, self.inverse = _pixels(problem.meas)[:, 0], _pixels(problem.inverse_energy)[:, 0]
        self.trail: list[_Iteration] = []

    def run(self, keep_trail: bool) -> Tensor:
        frames = previous = _pixels(self.problem.start)
        schedule = zip(self.problem.steps.detach().numpy(), self.problem.momenta.detach().numpy(), strict=True)
        for number, (step, momentum) in enumerate(schedule):
            padded = self._padded(frames)
            tension = self._tension(padded, number % 2)
            following, residual = np.empty_like(frames), np.empty_like(self.meas)
            given = frames, previous, tension, self.proposal, self.anchor, self.meas, self.mask, self.inverse
            solve_kernel.advance(*given, step, momentum, following, residual)
            if keep_trail:
                self.trail.append(_Iteration(number % 2, step, momentum, frames, previous, padded, tension, residual))
            previous, frames = frames, following
        return torch.from_numpy(frames).view(self.shape)

    def gradients(self, of_result: Tensor) -> list[Tensor]:
        """For the problem's fields in order, up to `momenta`."""
        given = _pixels(of_result).copy()
        carried, to_proposal, to_anchor = (np.zeros_like(given) for _ in range(3))
        to_weights, to_inverse = np.zeros_like(self.weights), np.zeros_like(self.inverse)
        to_steps, to_momenta = np.zeros((2, len(self.trail)), np.float32)
        for number, past in reversed(list(enumerate(self.trail))):
            solve_kernel.through_projection(given, self.mask, self.inverse, past.residual, to_inverse)
            padded = self._padded(given)
            links_kernel.tension_gradient(
                self.shape[1],
                past.side,
                past.padded,
                padded,
                self.shifts,
                -past.step,
                to_weights,
                links_kernel.new_plan(self.shifts),
            )
            pulled = self._tension(padded, past.side)  # The tension is its own adjoint.
            arrays = given, pulled, carried, past.frames, past.previous, past.tension, self.proposal, self.anchor
            to_steps[number], to_momenta[number] = solve_kernel.through_move(
                *(each.ravel() for each in arrays), past.step, past.momentum, to_proposal.ravel(), to_anchor.ravel()
            )
        gradients = given + carried, to_proposal, to_anchor, to_weights, to_inverse, to_steps, to_momenta
        return [torch.from_numpy(each).view(field.shape) for each, field in zip(gradients, self.problem, strict=False)]

    def _padded(self, frames: Floats) -> Floats:
        return _with_margin(frames.reshape(-1, *self.shape[2:]))

    def _tension(self, padded: Floats, side: int) -> Floats:
        bands = np.empty((_BANDS if padded[0].size > _LEAST_BANDED else 1, *padded.shape), np.float32)
        links_kernel.tension(self.shape[1], side, padded, self.shifts, self.weights, bands)
        return _folded(bands).reshape(*self.shape[:2], -1)


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, shifts: Tensor, *fields: Tensor) -> Tensor:
        context.solver = _Solver(shifts, Problem(*fields))
        return context.solver.run(keep_trail=any(context.needs_input_grad))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        return None, *context.solver.gradients(gradients[0]), None, None
