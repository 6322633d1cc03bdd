"""A stage's use of motion: what it sees along the links, how far it trusts each, and the solve along them.

A Bayer mosaic is tracked by its cells' means, and then moves plane by plane.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.methods.learned.inputs import Projection
from scitool.methods.unrolled import tracks
from scitool.methods.unrolled.layers import SpaceConv, Writer, zeroed
from scitool.methods.unrolled.links import BLOCK, LINKS, REACH, Links, Problem, enlarged

_USUAL_MISMATCH = BLOCK**2 * 0.02**2  # A block's sum of squared differences, at the usual contrast.
_MAX_LOAD = 1.25
_SITES = (0, 0), (0, 1), (1, 0), (1, 1)
_UNLINKED = 4  # Counts as this large a mismatch.
# Before training: links by their reach, the two in space, the hold on the proposal, and a share that is left unused.
_FIRST_SCORES = (0, 0, -0.3, -0.3, -0.6, -0.6, -3, -3, 0.3, 1.0)


@dataclass(frozen=True)
class Motion:
    """The motion as one stage finds it."""

    tracks: tracks.Tracks
    links: Links  # For each plane.
    mismatch: Tensor  # (N, B, 6, h, w), the logarithm of each link's, for each block
    is_mosaic: bool

    def evidence(self) -> Tensor:
        """For each block, (N, B, 8, h, w): each link's mismatch, the speed, and whether there is any."""
        speed = self.tracks.velocity.square().sum(2, keepdim=True).sqrt()
        return torch.cat([self.mismatch / 2 - 0.5, speed.log1p(), (8 * speed).tanh() - 0.5], 2)

    def neighbours(self, frames: Tensor) -> list[Tensor]:
        """How the frames before and after differ from each frame."""
        with torch.autocast(frames.device.type, enabled=False):
            return [self.merged(each) for each in self.links.differences(self.planes(frames))]

    def planes(self, images: Tensor) -> Tensor:
        """(N, B, H, W) -> the same if gray, or (4N, B, H/2, W/2)."""
        if not self.is_mosaic:
            return images
        return torch.stack([images[..., row::2, column::2] for row, column in _SITES], 1).flatten(0, 1)

    def merged(self, planes: Tensor) -> Tensor:
        if not self.is_mosaic:
            return planes
        images = planes.new_empty(len(planes) // 4, planes.shape[1], 2 * planes.shape[2], 2 * planes.shape[3])
        for number, (row, column) in enumerate(_SITES):
            images[..., row::2, column::2] = planes[number::4]
        return images


class Tracker(NamedTuple):
    """How motion is found and followed. `on_cpu.py` and `links_on_gpu.py` each have one of kernels."""

    links: type[Links] = Links
    refine: Callable[[tracks.Tracks, Tensor, Tensor], tracks.Tracks] = tracks.refine

    @torch.no_grad()
    def follow(self, frames: Tensor, earlier: Motion | None, cell_gain: Tensor, is_mosaic: bool) -> Motion:
        images = _halved(frames) if is_mosaic else frames
        gain = functional.avg_pool2d(cell_gain, BLOCK if is_mosaic else BLOCK // 2)[:, None]
        with torch.autocast(frames.device.type, enabled=False):
            found = self.refine(earlier.tracks if earlier else tracks.first_tracks(images), images, gain)
            squares, linked = self.links(found.shifts).mismatches(images)
        mismatch = (squares * gain.square() / _USUAL_MISMATCH).log1p() + _UNLINKED * (1 - linked)
        return Motion(found, self.links(_for_each_plane(found.shifts, is_mosaic)), mismatch, is_mosaic)


def _halved(images: Tensor) -> Tensor:
    """The mean of each 2x2, several times as fast as `avg_pool2d` on a CPU."""
    rows = images[..., ::2, :] + images[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def _for_each_plane(values: Tensor, is_mosaic: bool) -> Tensor:
    return values.repeat_interleave(4, 0) if is_mosaic else values


def _by_block(cells: Tensor, combine: Callable[[Tensor, Tensor], Tensor], blocks: Tensor) -> Tensor:
    """Each 2x2 of (..., h, w) with one value of (..., h/2, w/2)."""
    wide = torch.stack([blocks, blocks], -1).flatten(-2)
    return combine(cells.unflatten(-2, (-1, 2)), wide[..., None, :]).flatten(-3, -2)


@torch.no_grad()
def relief(means: Tensor, links: Links) -> Tensor:
    """Factors up to 1 for each block's mean weights, which keep a solve stable.

    Where many links meet, as when the flow collapses on a flash, a step would overshoot. Twice the weight that meets
    at a block bounds the solve's largest eigenvalue, so each link is weakened until neither end carries too much.
    """
    in_time, in_space = means.split([len(REACH), LINKS - len(REACH)], 2)
    of_links, of_blocks = links.loads(in_time, in_space.sum(2, keepdim=True))
    return _MAX_LOAD / torch.cat([of_links, of_blocks.expand_as(in_space)], 2).clamp(min=_MAX_LOAD)


class Informer(SpaceConv):
    """A 1x1 layer that adds what each block's links show to the features of its cells."""

    def __init__(self, width: int) -> None:
        super().__init__(len(REACH) + 2, width, 1)

    def forward(self, input: Tensor, features: Tensor) -> Tensor:  # type: ignore[override]
        read = super().forward(input.movedim(2, -1).contiguous())[:, :, :, None, :, None]
        blocks = features.unflatten(3, (input.shape[4], -1)).unflatten(2, (input.shape[3], -1))
        return (blocks + read).reshape(features.shape)


class Shares(nn.Module):
    """From each cell's scores, less its block's penalties: the cell's weights, and each pixel's anchor."""

    def forward(self, scores: Tensor, penalty: Tensor, links: Links) -> tuple[Tensor, Tensor]:
        scores = _by_block(scores, torch.sub, functional.pad(penalty, (0, 0, 0, 0, 0, len(_FIRST_SCORES) - len(REACH))))
        weights, anchor, _ = scores.softmax(2).split([LINKS, 1, 1], 2)
        factors = relief(_halved(weights.detach()), links)
        return _by_block(weights, torch.mul, factors), enlarged(anchor[:, :, 0], 2)


class LinkedSolve(nn.Module):
    """Shares each cell's trust among its links and its proposal, and takes a few steps of that least-squares problem.

    The trust is learned, since flow is wrong for what is transparent, flashes or comes into view.
    """

    def __init__(self, width: int, iterations: int) -> None:
        super().__init__()
        self.read = zeroed(Informer(width))
        self.write = zeroed(Writer(width, len(_FIRST_SCORES), side=1))
        self.write.bias = nn.Parameter(torch.tensor(_FIRST_SCORES))
        self.share = Shares()
        self.wariness = nn.Parameter(torch.ones(len(REACH)))
        self.steps = nn.Parameter(torch.ones(iterations))
        self.momenta = nn.Parameter(torch.full((iterations,), 0.5))

    def forward(
        self, start: Tensor, proposal: Tensor, features: Tensor, motion: Motion, projection: Projection, energy: Tensor
    ) -> Tensor:
        """`energy` is the projection's, as this stage damps it."""
        scores = self.write(features)
        if motion.is_mosaic:
            scores = _halved(scores)
        penalty = motion.mismatch * self.wariness.view(-1, 1, 1)
        weights, anchor = self.share(scores, penalty, type(motion.links)(motion.tracks.shifts))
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
            return motion.merged(motion.links.solve(problem))
