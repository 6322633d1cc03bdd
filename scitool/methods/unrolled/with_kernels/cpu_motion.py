"""Following motion on a CPU, through kernels that have gradients too."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scitool.core.arrays import Floats
from scitool.kernels.cpu import correspondences as kernels
from scitool.kernels.cpu import descent, lucas_kanade
from scitool.kernels.cpu.correspondences import MARGIN
from scitool.kernels.cpu.runtime.arguments import per_thread
from scitool.kernels.cpu.runtime.language import VECTOR_SIZE
from scitool.kernels.layout import BLOCK, REACH
from scitool.methods.learned.flow import smooth
from scitool.methods.unrolled import tracks
from scitool.methods.unrolled.correspondences import (
    BlockSums,
    Correspondences,
    Problem,
    shift_gradient,
    summed_by_block,
)
from scitool.methods.unrolled.motion import Tracker
from scitool.methods.unrolled.with_kernels.cpu_layers import empty

_CONSTANTS = lucas_kanade.Constants(
    tracks.OVERSHOOT, tracks.MISMATCH_PER_GRADIENT, *tracks.VELOCITY_HOLD, *tracks.SHIFT_HOLD, tracks.MAX_SPEED
)


class CpuCorrespondences(Correspondences):
    """These give the plain class's results, to rounding."""

    def differences(self, frames: Tensor) -> list[Tensor]:
        """Return the frame before and the frame after, each moved onto a frame, less that frame."""
        return list(_Differences.apply(frames, self.shifts).unbind())

    def block_sums(self, frames: Tensor) -> BlockSums:
        """Return the sums that a Lucas-Kanade step needs."""
        return BlockSums(*_over_blocks(frames, self.shifts, len(BlockSums._fields)).unbind(3))

    def mismatches(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Return `tt` and `matched` of the block sums."""
        squares, matched = _over_blocks(frames, self.shifts, 2).unbind(3)
        return squares, matched

    def loads(self, in_time: Tensor, in_space: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weight that meets at each correspondence's busier end, and at each block."""
        load = functional.pad(in_time.unflatten(2, (-1, 2)).sum(2) + 2 * in_space, (0, 1, 0, 1))
        busier = in_time.new_empty(in_time.shape)
        arrays = [_merged(each) for each in (self.shifts, in_time, load.flatten(3), busier)]
        descent.loads(2, in_time.shape[1], *arrays, *descent.loads_room(arrays[1]))
        return busier, load[..., :-1, :-1].amax(2, keepdim=True)

    def solve(self, problem: Problem) -> Tensor:
        """Take the problem's steps of projected gradient descent."""
        return _Solve.apply(self.shifts, *problem)


@torch.no_grad()
def refine_tracks(found: tracks.Tracks, frames: Tensor, gain: Tensor) -> tracks.Tracks:
    """Return what `tracks.refine` does, to rounding."""
    batch, count, pairs, _, rows, columns = found.shifts.shape
    if rows * columns < VECTOR_SIZE:
        return tracks.refine(found, frames, gain)
    sums = _over_blocks(tracks.seen_by_refinement(found, frames), found.shifts, len(BlockSums._fields))
    least = (tracks.LEAST_MISMATCH / gain.square()).flatten(1).numpy()
    intervals = _merged(found.intervals.flatten(2))
    equations = np.empty((batch * count, pairs, lucas_kanade.TERMS, rows * columns), np.float32)
    joint = torch.empty(batch, count, lucas_kanade.TERMS, rows * columns)
    known = _merged(sums), _merged(found.shifts), least, intervals, _CONSTANTS
    lucas_kanade.gather(batch * count, *known, equations, _merged(joint), *lucas_kanade.gather_room(rows, columns))
    velocity, shifts = empty(*found.velocity.shape), empty(*found.shifts.shape)
    joint = smooth(smooth(joint, 1), 1)
    given = _merged(joint), _merged(found.velocity), intervals
    lucas_kanade.solve(batch * count, equations, *given, _CONSTANTS, _merged(velocity.flatten(3)), _merged(shifts))
    joint = joint.unflatten(3, (rows, columns)).movedim(2, 0)
    return tracks.Tracks(velocity, shifts, found.intervals, found.refinements + 1, joint)


TRACKER = Tracker(CpuCorrespondences, refine_tracks)
SOLVING_KERNELS = (
    kernels.smoothness,
    descent.advance,
    descent.loads,
    kernels.block_sums,
    lucas_kanade.gather,
    lucas_kanade.solve,
    kernels.differences,
    kernels.pad,
)


def _over_blocks(frames: Tensor, shifts: Tensor, results: int) -> Tensor:
    out = empty(*frames.shape[:2], len(REACH), results, *shifts.shape[-2:])
    padded, own = _with_margin(_merged(frames)), _merged(shifts)
    kernels.block_sums(len(padded), frames.shape[1], padded, own, _merged(out), kernels.new_plan(own))
    return out


def _merged(tensor: Tensor) -> Floats:
    """Return a tensor's values with its first two axes as one."""
    return tensor.detach().contiguous().flatten(0, 1).numpy()


def _with_margin(frames: Floats) -> Floats:
    padded = np.empty((len(frames), *(side + 2 * MARGIN for side in frames.shape[1:])), np.float32)
    kernels.pad(len(frames), frames, padded)
    return padded


def _folded(padded: Floats) -> Floats:
    frames = np.zeros((len(padded), *(side - 2 * MARGIN for side in padded.shape[1:])), np.float32)
    kernels.fold(len(frames), padded, frames)
    return frames


def _differences(padded: Floats, shifts: Tensor) -> Tensor:
    both, own = empty(2, *shifts.shape[:2], *(BLOCK * side for side in shifts.shape[-2:])), _merged(shifts)
    kernels.differences(len(padded), shifts.shape[1], padded, own, _merged(both), kernels.new_plan(own))
    return both


class _Differences(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, frames: Tensor, shifts: Tensor) -> Tensor:
        padded = _with_margin(_merged(frames))
        context.shifts, context.padded = shifts.detach(), padded
        return _differences(padded, shifts)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None]:
        def score(shifts: Tensor) -> Tensor:
            sums = summed_by_block(gradients[0] * _differences(context.padded, shifts)).movedim(0, 2)
            return functional.pad(sums, (0, 0, 0, 0, 0, len(REACH) - 2))

        shape, padded, own = gradients[0].shape[1:], np.zeros_like(context.padded), _merged(context.shifts)
        kernels.differences_gradient(*shape[:2], own, _merged(gradients[0]), padded, kernels.new_plan(own))
        to_shifts = shift_gradient(score, context.shifts) if context.needs_input_grad[1] else None
        return torch.from_numpy(_folded(padded)).view(shape), to_shifts


@dataclass(frozen=True)
class _Iteration:
    """This is what the gradient needs to know of one step."""

    side: int
    step: np.float32
    momentum: np.float32
    frames: Floats
    previous: Floats
    padded: Floats
    smoothness: Floats
    residual: Floats


class _Solver:
    """This holds a problem's arrays as the kernels take them."""

    def __init__(self, shifts: Tensor, problem: Problem) -> None:
        self.problem, self.shape = problem, problem.start.shape
        self.shifts, self.weights = _merged(shifts), _merged(problem.weights)
        self.meas, self.inverse = _merged(problem.meas.flatten(2)), _merged(problem.inverse_energy.flatten(2))
        self.proposal, self.anchor, self.mask = map(self._pixels, (problem.proposal, problem.anchor, problem.mask))
        self.plan = kernels.new_plan(self.shifts)
        self.trail: list[_Iteration] = []
        self.padded_gradients: list[tuple[_Iteration, Floats]] = []

    def run(self, keep_trail: bool) -> Tensor:
        problem = self.problem
        frames = self._padded(_merged(problem.start))
        previous, forces, force = frames.copy(), np.zeros_like(frames), per_thread(self.shape[3])
        given = [
            _merged(each)
            for each in (problem.proposal, problem.anchor, problem.meas, problem.mask, problem.inverse_energy)
        ]
        schedule = zip(problem.steps.detach().numpy(), problem.momenta.detach().numpy(), strict=True)
        for number, (step, momentum) in enumerate(schedule):
            kernels.add_smoothness(self.shape[1], number % 2, frames, self.shifts, self.weights, forces)
            residual = np.empty_like(self.meas)
            if keep_trail:
                kept = self._inside(frames), self._inside(previous), frames.copy(), self._folded(forces)
                self.trail.append(_Iteration(number % 2, step, momentum, *kept, residual))
            state = frames, previous, forces, residual.reshape(-1, *self.shape[2:])
            descent.advance(len(residual) * self.shape[2], *state, *given, step, momentum, force)
            previous, frames = frames, previous
            del state
        del previous, forces
        return torch.from_numpy(self._inside(frames)).view(self.shape)

    def gradients(self, of_result: Tensor) -> list[Tensor]:
        """Return the gradients of the problem's fields in order, up to `momenta`."""
        given = self._pixels(of_result).copy()
        carried, to_proposal, to_anchor = (np.zeros_like(given) for _ in range(3))
        to_inverse = np.zeros_like(self.inverse)
        to_schedule, seen = np.zeros((len(self.trail), 2), np.float32), per_thread(given.shape[2])
        for number, past in reversed(list(enumerate(self.trail))):
            descent.through_projection(len(given), given, self.mask, self.inverse, past.residual, to_inverse, seen)
            padded = self._padded(given)
            self.padded_gradients.append((past, padded))
            pulled = self._smoothness(padded, past.side)  # The smoothness is its own adjoint.
            arrays = given, pulled, carried, past.frames, past.previous, past.smoothness, self.proposal, self.anchor
            sums = to_proposal.ravel(), to_anchor.ravel(), to_schedule[number]
            descent.through_move(1, *(each.ravel() for each in arrays), past.step, past.momentum, *sums)
        to_weights = self._to_weights(self.shifts)
        gradients = given + carried, to_proposal, to_anchor, to_weights, to_inverse, *to_schedule.T.copy()
        return [torch.from_numpy(each).view(field.shape) for each, field in zip(gradients, self.problem, strict=False)]

    def score(self, shifts: Tensor) -> Tensor:
        """Return each correspondence's part in the loss at these shifts, to first order. Call `gradients` first."""
        parts = self.problem.weights * torch.from_numpy(self._to_weights(_merged(shifts))).view_as(self.problem.weights)
        return summed_by_block(parts[:, :, : len(REACH)], BLOCK // 2)

    def _to_weights(self, shifts: Floats) -> Floats:
        to_weights = np.zeros_like(self.weights)
        for past, padded in self.padded_gradients:
            given = past.side, past.padded, padded, shifts, -past.step
            kernels.smoothness_gradient(len(padded), self.shape[1], *given, to_weights, self.plan)
        return to_weights

    def _pixels(self, frames: Tensor) -> Floats:
        """Return (runs, T, H, W) as (snapshots, B, pixels)."""
        return _merged(frames).reshape(len(self.meas), -1, self.meas.shape[1])

    def _padded(self, frames: Floats) -> Floats:
        return _with_margin(frames.reshape(-1, *self.shape[2:]))

    def _inside(self, padded: Floats) -> Floats:
        return padded[:, MARGIN:-MARGIN, MARGIN:-MARGIN].copy().reshape(self.mask.shape)

    def _folded(self, forces: Floats) -> Floats:
        return _folded(forces).reshape(self.mask.shape)

    def _smoothness(self, padded: Floats, side: int) -> Floats:
        forces = np.zeros_like(padded)
        kernels.add_smoothness(self.shape[1], side, padded, self.shifts, self.weights, forces)
        return self._folded(forces)


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, shifts: Tensor, *fields: Tensor) -> Tensor:
        context.solver, context.shifts = _Solver(shifts, Problem(*fields)), shifts.detach()
        return context.solver.run(keep_trail=any(context.needs_input_grad))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        to_fields = context.solver.gradients(gradients[0])
        to_shifts = shift_gradient(context.solver.score, context.shifts) if context.needs_input_grad[0] else None
        return to_shifts, *to_fields, None, None
