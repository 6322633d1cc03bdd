"""Where each 4x4 block lies in the three frames before and after its own.

Weighted Lucas-Kanade steps fit one velocity to all six frames, and then let each shift stray from it as far as its own
evidence goes. Rough frames are part scene and part its time average, and so seem to move too little. Their motion is
therefore exaggerated before it is measured, less with each stage.

There are no parameters; `track_correction.py` has the learned part. The constants were chosen on training and
validation clips, and stored weights depend on them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from scitool.kernels.layout import BLOCK
from scitool.methods.learned import flow
from scitool.methods.learned.flow import smooth
from scitool.methods.unrolled.correspondences import Correspondences
from scitool.methods.unrolled.timeline import Timeline

OVERSHOOT = 1.5  # Errors in the frames add to their gradients, which shortens a plain step.
LEAST_MISMATCH = 16 * 0.01**2  # A block's, at the usual contrast.
MISMATCH_PER_GRADIENT = 0.2
VELOCITY_HOLD, SHIFT_HOLD = (0.02, 0.05), (0.05, 0.2)  # Each is an inertia and a ridge.
MAX_SPEED = 12.0

_EXAGGERATIONS = (1.8, 1.5, 1.25, 1.1)  # For the first refinements. Later ones would overshoot with any.
_FIRST_EXAGGERATION, _FIRST_OVERSHOOT = 8, 1.7
_FIRST_STEPS = 6
_FIRST_WINDOW, _FIRST_DURATION = 3.0, 1.7  # Sigmas, in blocks and in frames.
_FIRST_INERTIA, _FIRST_RIDGE = 0.01, 1e-6
_KEPT_ERROR = 0.75


class Tracks(NamedTuple):
    """The motion of every block in a batch of runs."""

    velocity: Tensor  # (runs, T, 2, H/4, W/4), in pixels a frame period
    shifts: Tensor  # (runs, T, 6, 2, H/4, W/4), in pixels
    intervals: Tensor  # (runs, T, 6), the time that each shift spans, in frame periods
    refinements: int = 0
    equations: Tensor | None = None  # (5, runs, T, H/4, W/4), the normal equations that gave the velocity

    def steady_shifts(self) -> Tensor:
        """Return the shifts that the velocity alone would give."""
        return _steady(self.velocity, self.intervals)


@torch.no_grad()
def first_tracks(frames: Tensor, timeline: Timeline) -> Tracks:
    """Estimate the motion within each snapshot from its blocks' means alone, in wide windows of space and time."""
    small = _exaggerated(functional.avg_pool2d(frames, BLOCK), _FIRST_EXAGGERATION)
    padded = functional.pad(small, (1, 1, 1, 1), mode="replicate")
    x, y = (padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]) / 2, (padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]) / 2
    sigmas = _FIRST_DURATION, _FIRST_WINDOW, _FIRST_WINDOW
    windows = [
        gaussian_window(length, sigma, small.device) for length, sigma in zip(small.shape[1:], sigmas, strict=True)
    ]
    structure = windowed(torch.stack([x * x, x * y, y * y]), *windows)
    velocity = small.new_zeros(*small.shape[:2], 2, *small.shape[2:])
    for _ in range(_FIRST_STEPS):
        change = BLOCK / 2 * flow.across_neighbours(*flow.differences(small, velocity, BLOCK))
        target = x * velocity[:, :, 0] + y * velocity[:, :, 1] - change
        equations = torch.cat([structure, windowed(torch.stack([x * target, y * target]), *windows)])
        velocity = solve(equations, velocity, _FIRST_INERTIA, _FIRST_RIDGE).clamp(-MAX_SPEED, MAX_SPEED)
    velocity, intervals = (
        timeline.joined(_FIRST_OVERSHOOT * velocity).clamp(-MAX_SPEED, MAX_SPEED),
        timeline.intervals(),
    )
    return Tracks(velocity, _steady(velocity, intervals), intervals)


def settled(velocity: Tensor, intervals: Tensor) -> Tracks:
    """Return steady tracks that are good already, so that no further step exaggerates their motion."""
    return Tracks(velocity, _steady(velocity, intervals), intervals, len(_EXAGGERATIONS))


def _exaggerated(frames: Tensor, factor: float) -> Tensor:
    return torch.lerp(frames.mean(1, keepdim=True), frames, factor)


def gaussian_window(length: int, sigma: float, device: torch.device) -> Tensor:
    """Return the matrix that takes a Gaussian mean along an axis of this length."""
    places = torch.arange(length, device=device)
    return (-0.5 * ((places[:, None] - places) / sigma).square().clamp(max=60)).softmax(1)


def windowed(sums: Tensor, in_time: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """Return the Gaussian means of (K, N, B, h, w) over space and time."""
    return (in_time @ (down @ sums @ across.T).flatten(3)).view(sums.shape)


def _steady(velocity: Tensor, intervals: Tensor) -> Tensor:
    return velocity[:, :, None] * intervals[..., None, None, None]


def seen_by_refinement(tracks: Tracks, frames: Tensor) -> Tensor:
    """Return (N, B, H, W) as runs, with each snapshot's motion exaggerated if the tracks are still rough."""
    is_early = tracks.refinements < len(_EXAGGERATIONS)
    seen = _exaggerated(frames, _EXAGGERATIONS[tracks.refinements]) if is_early else frames
    return seen.reshape(len(tracks.shifts), -1, *frames.shape[2:])


@torch.no_grad()
def refine(tracks: Tracks, frames: Tensor, gain: Tensor, kind: type[Correspondences] = Correspondences) -> Tracks:
    """Return better tracks for (N, B, H, W). `gain`, (N, 1, 1, H/4, W/4), brings each block to the usual contrast."""
    xx, xy, yy, xt, yt, tt, _ = kind(tracks.shifts).block_sums(seen_by_refinement(tracks, frames))
    across, down = tracks.shifts.unbind(3)
    least = (LEAST_MISMATCH / gain.square()).repeat_interleave(frames.shape[1], 0).view_as(tt[:, :, :1])
    weight = 1 / (tt + least + MISMATCH_PER_GRADIENT * (xx + yy))
    targets = xx * across + xy * down - OVERSHOOT * xt, xy * across + yy * down - OVERSHOOT * yt
    equations = smooth(smooth(torch.stack([xx, xy, yy, *targets]) * weight, -1), -2)

    reach = tracks.intervals[..., None, None]
    joint = torch.cat([(equations[:3] * reach.square()).sum(3), (equations[3:] * reach).sum(3)])
    joint = smooth(smooth(joint, 2), 2)
    velocity = solve(joint, tracks.velocity, *VELOCITY_HOLD)
    velocity = velocity.clamp(-MAX_SPEED, MAX_SPEED)
    shifts = solve(equations, _steady(velocity, tracks.intervals), *SHIFT_HOLD)
    return Tracks(velocity, shifts, tracks.intervals, tracks.refinements + 1, joint)


def carrying_gradient(before: Tracks, after: Tracks) -> Tracks:
    """Return the tracks `after` a step unchanged, but such that a gradient passes on to the velocity `before` it.

    A step has no gradient of its own. It keeps most of an error, since the frames were solved along that error.
    """
    if not before.velocity.requires_grad:
        return after
    zero = _KEPT_ERROR * (before.velocity - before.velocity.detach())
    return after._replace(velocity=after.velocity + zero, shifts=after.shifts + _steady(zero, after.intervals))


def solve(equations: Tensor | Sequence[Tensor], prior: Tensor, inertia: float, ridge: float) -> Tensor:
    """Solve each block's 2x2 normal equations, drawn towards `prior` where they say little."""
    xx, xy, yy, x_target, y_target = equations
    hold = ridge + inertia * (xx + yy)
    xx, yy = xx + hold, yy + hold
    x_target, y_target = x_target + hold * prior[..., 0, :, :], y_target + hold * prior[..., 1, :, :]
    solved = torch.stack([yy * x_target - xy * y_target, xx * y_target - xy * x_target], -3)
    return solved / (xx * yy - xy * xy).unsqueeze(-3)
