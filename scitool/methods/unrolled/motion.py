"""A stage's use of motion: what it sees along the correspondences, how it weights each, and the solve along them.

A Bayer mosaic is tracked by its cells' means, and then moves plane by plane.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.kernels.layout import BLOCK, NEIGHBOURS, REACH
from scitool.methods.learned.inputs import Projection
from scitool.methods.unrolled import tracks
from scitool.methods.unrolled.contrast import Contrast
from scitool.methods.unrolled.correspondences import Correspondences, Problem, enlarged, summed_by_block
from scitool.methods.unrolled.layers import BlockReader, Write, Writer, zeroed
from scitool.methods.unrolled.timeline import Timeline

_USUAL_MISMATCH = BLOCK**2 * 0.02**2  # This is a block's sum of squared differences, at the usual contrast.
MAX_LOAD = 1.25  # The solve's largest eigenvalue is at most twice this.
_SITES = (0, 0), (0, 1), (1, 0), (1, 1)
_UNMATCHED = 4  # A block with no correspondence counts as this large a mismatch.
# Before training, these score the six correspondences, the two neighbours in space, the proposal, and an unused share.
_FIRST_SCORES = (0, 0, -0.3, -0.3, -0.6, -0.6, -3, -3, 0.3, 1.0)


@dataclass(frozen=True)
class Motion:
    """The motion as one stage finds it."""

    tracks: tracks.Tracks
    correspondences: Correspondences  # For a mosaic, these are repeated for each colour plane.
    mismatch: Tensor  # (runs, T, 6, h, w), the logarithm of how much each block differs from each of its matches
    timeline: Timeline
    is_mosaic: bool

    def evidence(self) -> Tensor:
        """Return each block's six mismatches, its speed and whether it moves at all, as (N, B, 8, h, w)."""
        speed = self.tracks.velocity.square().sum(2, keepdim=True).sqrt()
        return self.timeline.split(torch.cat([self.mismatch / 2 - 0.5, speed.log1p(), (8 * speed).tanh() - 0.5], 2))

    def neighbours(self, frames: Tensor) -> list[Tensor]:
        """Return how the frames before and after differ from each frame, along the motion."""
        with torch.autocast(frames.device.type, enabled=False):
            return [self.merged(each) for each in self.correspondences.differences(self.planes(frames))]

    def planes(self, images: Tensor) -> Tensor:
        """Return (N, B, H, W) as (runs, T, H, W) if gray, or as colour planes, (4 * runs, T, H/2, W/2)."""
        images = self.timeline.joined(images)
        if not self.is_mosaic:
            return images
        return torch.stack([images[..., row::2, column::2] for row, column in _SITES], 1).flatten(0, 1)

    def merged(self, planes: Tensor) -> Tensor:
        """Undo `planes`."""
        if not self.is_mosaic:
            return self.timeline.split(planes)
        images = planes.new_empty(len(planes) // 4, planes.shape[1], 2 * planes.shape[2], 2 * planes.shape[3])
        for number, (row, column) in enumerate(_SITES):
            images[..., row::2, column::2] = planes[number::4]
        return self.timeline.split(images)


class Tracker(NamedTuple):
    """Finds and follows motion. `with_kernels` makes faster ones."""

    correspondences: type[Correspondences] = Correspondences
    refine: Callable[[tracks.Tracks, Tensor, Tensor], tracks.Tracks] = tracks.refine

    def step(self, frames: Tensor, earlier: tracks.Tracks, contrast: Contrast) -> tracks.Tracks:
        """Return the tracks after one more Lucas-Kanade step on (N, B, H, W)."""
        with torch.no_grad(), torch.autocast(frames.device.type, enabled=False):
            found = self.refine(earlier, _tracked(frames, contrast), _block_gain(contrast))
        return tracks.carrying_gradient(earlier, found)

    def follow(self, frames: Tensor, found: tracks.Tracks, contrast: Contrast, timeline: Timeline) -> Motion:
        """Return the motion along these tracks, with how well (N, B, H, W) agree with it."""
        with torch.no_grad(), torch.autocast(frames.device.type, enabled=False):
            images = timeline.joined(_tracked(frames, contrast))
            squares, matched = self.correspondences(found.shifts).mismatches(images)
        mismatch = timeline.joined((timeline.split(squares) * _block_gain(contrast).square() / _USUAL_MISMATCH).log1p())
        for_planes = self.correspondences(_for_each_plane(found.shifts, contrast.is_mosaic))
        found = found._replace(equations=None)
        return Motion(found, for_planes, mismatch + _UNMATCHED * (1 - matched), timeline, contrast.is_mosaic)


@torch.no_grad()
def first_tracks(frames: Tensor, contrast: Contrast, timeline: Timeline) -> tracks.Tracks:
    """Return a rough estimate of the motion in (N, B, H, W)."""
    with torch.autocast(frames.device.type, enabled=False):
        return tracks.first_tracks(_tracked(frames, contrast), timeline)


def _tracked(frames: Tensor, contrast: Contrast) -> Tensor:
    return _halved(frames) if contrast.is_mosaic else frames


def _block_gain(contrast: Contrast) -> Tensor:
    return functional.avg_pool2d(contrast.cell_gain, BLOCK if contrast.is_mosaic else BLOCK // 2)[:, None]


def _halved(images: Tensor) -> Tensor:
    return summed_by_block(images, 2) / 4


def _for_each_plane(values: Tensor, is_mosaic: bool) -> Tensor:
    return values.repeat_interleave(4, 0) if is_mosaic else values


def _by_block(cells: Tensor, combine: Callable[[Tensor, Tensor], Tensor], blocks: Tensor) -> Tensor:
    """Combine each 2x2 of (..., h, w) with one value of (..., h/2, w/2)."""
    wide = torch.stack([blocks, blocks], -1).flatten(-2)
    return combine(cells.unflatten(-2, (-1, 2)), wide[..., None, :]).flatten(-3, -2)


@torch.no_grad()
def stability_factors(largest: Tensor, correspondences: Correspondences) -> Tensor:
    """Return factors up to 1 that keep a solve stable, given the `largest` of each weight among a block's cells.

    Where many correspondences meet, as when the flow collapses on a flash, a step would overshoot. Twice the weight
    that meets at a pixel bounds the solve's largest eigenvalue, so each is weakened until neither of its ends carries
    too much. A block's mean weights would not do: one strong column of cells can hide in them, and ring.
    """
    in_time, in_space = largest.split([len(REACH), NEIGHBOURS - len(REACH)], 2)
    at_ends, at_blocks = correspondences.loads(in_time, in_space.sum(2, keepdim=True))
    return MAX_LOAD / torch.cat([at_ends, at_blocks.expand_as(in_space)], 2).clamp(min=MAX_LOAD)


class Weighting(nn.Module):
    """Shares out a total weight of 1 at each cell, by a softmax."""

    def forward(
        self, score: Write, features: Tensor, penalty: Tensor, correspondences: Correspondences
    ) -> tuple[Tensor, Tensor]:
        """Return each cell's weights and each pixel's anchor, from the cell's scores less its block's penalties."""
        penalty = functional.pad(penalty, (0, 0, 0, 0, 0, len(_FIRST_SCORES) - len(REACH)))
        scores = _by_block(score(features), torch.sub, penalty)
        weights, anchor, _ = scores.softmax(2).split([NEIGHBOURS, 1, 1], 2)
        largest = functional.max_pool2d(weights.detach().flatten(1, 2), 2).unflatten(1, weights.shape[1:3])
        return _by_block(weights, torch.mul, stability_factors(largest, correspondences)), enlarged(anchor[:, :, 0], 2)


class MotionSolve(nn.Module):
    """Weights each cell's neighbours and its proposal, and takes a few steps of that least-squares problem.

    The weights are learned, since optical flow is wrong for what is transparent, flashes or comes into view.
    """

    def __init__(self, width: int, iterations: int) -> None:
        super().__init__()
        self.read = zeroed(BlockReader(len(REACH) + 2, width))
        self.write = zeroed(Writer(width, len(_FIRST_SCORES), side=1))
        self.write.bias = nn.Parameter(torch.tensor(_FIRST_SCORES))
        self.weighting = Weighting()
        self.wariness = nn.Parameter(torch.ones(len(REACH)))  # How much a mismatch lowers each score.
        self.steps = nn.Parameter(torch.ones(iterations))
        self.momenta = nn.Parameter(torch.full((iterations,), 0.5))

    def forward(
        self, start: Tensor, proposal: Tensor, features: Tensor, motion: Motion, projection: Projection, energy: Tensor
    ) -> Tensor:
        """Return frames that agree along the motion. `energy` is the projection's, as this stage damps it."""
        weights, anchor = self._weights(motion.timeline.joined(features), motion)
        problem = Problem(
            start=motion.planes(start),
            proposal=motion.planes(proposal),
            anchor=_for_each_plane(anchor, motion.is_mosaic),
            weights=_for_each_plane(weights, motion.is_mosaic),
            inverse_energy=motion.planes(1 / energy),
            steps=self.steps,
            momenta=self.momenta,
            meas=motion.planes(projection.meas),
            mask=motion.planes(projection.mask),
        )
        with torch.autocast(start.device.type, enabled=False):
            return motion.merged(motion.correspondences.solve(problem))

    def _weights(self, features: Tensor, motion: Motion) -> tuple[Tensor, Tensor]:
        def score(part: Tensor) -> Tensor:
            return _halved(self.write(part)) if motion.is_mosaic else self.write(part)

        penalty = motion.mismatch * self.wariness.view(-1, 1, 1)
        return self.weighting(score, features, penalty, type(motion.correspondences)(motion.tracks.shifts))
