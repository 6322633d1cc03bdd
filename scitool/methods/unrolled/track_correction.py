"""A learned correction to the Lucas-Kanade steps of `tracks.py`.

Frames that were solved along a wrong flow seem to confirm it, so plain steps take fast motion too slowly, and find some
where there is none. A small network on the grid of blocks decides, for each block, how much to add of a few candidate
changes. It writes only their gates, so it need not learn the geometry of motion.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.methods.unrolled import tracks
from scitool.methods.unrolled.layers import Block, BlockReader, Reader, Writer, zeroed
from scitool.methods.unrolled.timeline import Timeline
from scitool.methods.unrolled.tracks import Tracks

CORRECTED_STAGES = 2, 3, 4, 6
_NEAR_WINDOW, _WIDE_WINDOW = (2.0, 1.5), (3.0, 5.0)  # Each is a sigma in frames, and one in blocks.
_WINDOW_HOLD, _STEP_HOLD = (0.02, 0.02), (0.05, 0.05)  # Each is an inertia and a ridge.
_SHAKE_WINDOW = 5.0  # This is a sigma in blocks.
# Rough frames show too little of a shake. This was set on the validation clips and on a shaking picture of a wall.
_SHAKE_ENLARGEMENT = 1.4
_GATES, _HINTS = 6, 10
_MEMORY_SHARE = 0.5


class Candidates(NamedTuple):
    """These are the changes that a block's velocity may take, each (runs, T, 2, h, w) in pixels a frame period."""

    velocity: Tensor  # Adding some of itself makes it faster.
    step: Tensor  # What the last Lucas-Kanade step changed.
    near_step: Tensor  # The same, fitted over the nearby blocks.
    to_near: Tensor  # The way to the one velocity that fits the nearby blocks.
    to_wide: Tensor  # The same for a wide area.

    @classmethod
    def of(cls, before: Tensor, after: Tensor, equations: Tensor) -> "Candidates":
        """Find them from the velocity before and after a step, and the normal equations of that step."""
        (xx, xy, yy, x_target, y_target), (x, y) = equations, before.unbind(2)
        lacking = torch.stack([x_target - xx * x - xy * y, y_target - xy * x - yy * y])
        near, wide = _windowed(torch.cat([equations, lacking]), *_NEAR_WINDOW), _windowed(equations, *_WIDE_WINDOW)
        return cls(
            velocity=after,
            step=after - before,
            near_step=tracks.solve([*near[:3], *near[5:]], torch.zeros_like(after), *_STEP_HOLD),
            to_near=tracks.solve(near[:5], after, *_WINDOW_HOLD) - after,
            to_wide=tracks.solve(wide, after, *_WINDOW_HOLD) - after,
        )

    def views(self, equations: Tensor) -> Tensor:
        """Return what the network sees of them and of the blocks' texture, (runs, T, h, w, 16), all of about size 1."""
        xx, xy, yy = equations[:3]
        texture, speed = xx + yy + 0.05, _length(self.velocity) + 0.1
        forwards = 4 * (self.near_step * self.velocity).sum(2) / speed
        vectors = torch.cat([scale * each for scale, each in zip((0.5, 2, 3, 1.5, 1), self, strict=True)], 2)
        numbers = [(xx - yy) / texture, 2 * xy / texture, texture.log() / 2 - 0.5, speed.log() / 2]
        numbers += [functional.softsign(forwards), (4 * _length(self.step)).log1p()]
        return torch.cat([2 * functional.softsign(vectors), torch.stack(numbers, 2)], 2).movedim(2, -1).contiguous()


def _length(vectors: Tensor) -> Tensor:
    x, y = vectors.unbind(2)
    return (x * x + y * y).sqrt()


def _windowed(sums: Tensor, frames: float, blocks: float) -> Tensor:
    sigmas = zip(sums.shape[2:], (frames, blocks, blocks), strict=True)
    return tracks.windowed(sums, *(tracks.gaussian_window(length, sigma, sums.device) for length, sigma in sigmas))


def _shake(strays: Tensor, equations: Tensor) -> Tensor:
    """Return the departure from steady motion that a wide area shares. A block counts only across its own edges."""
    down, across = (tracks.gaussian_window(length, _SHAKE_WINDOW, strays.device) for length in strays.shape[-2:])
    (xx, xy, yy), (x, y) = equations[:3, :, :, None], strays.unbind(3)
    sums = [down @ each @ across.T for each in (xx, xy, yy, xx * x + xy * y, xy * x + yy * y)]
    return _SHAKE_ENLARGEMENT * tracks.solve(sums, strays.new_zeros(2, 1, 1), *_WINDOW_HOLD)


class Correction(NamedTuple):
    """This is what a corrector returns."""

    tracks: Tracks
    features: Tensor  # The stages' features, with hints on the motion added.
    memory: Tensor  # (runs, T, h, w, C), the corrector's own features, which the next one starts from


class TrackCorrector(nn.Module):
    """Corrects one stage's tracks. Untrained, it changes nothing."""

    rate_factor = 8  # Its loss is far less noisy than the stages', so it trains best at a higher rate.

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_features = nn.Linear(width, width, bias=False)
        self.read = Reader(4, width)
        self.blocks = nn.Sequential(Block(width), Block(width))
        self.write = Writer(width, _GATES + _HINTS, side=1)
        self.to_features = zeroed(BlockReader(_HINTS, width))
        with torch.no_grad():
            for parameter in self.write.parameters():
                parameter[:_GATES] = 0

    def forward(
        self, before: Tracks, found: Tracks, features: Tensor, memory: Tensor | None, timeline: Timeline
    ) -> Correction:
        """Correct the tracks that a Lucas-Kanade step `found`. `features` are the stages', (N, B, H/2, W/2, C)."""
        assert found.equations is not None
        with torch.no_grad(), torch.autocast(features.device.type, enabled=False):
            candidates = Candidates.of(before.velocity, found.velocity.detach(), found.equations)
            views, strays = candidates.views(found.equations), found.shifts - found.steady_shifts()
            shake = _shake(strays, found.equations)
        cells = features.shape[2] // views.shape[2]
        seen = self.from_features(timeline.joined(features)[:, :, cells // 2 :: cells, cells // 2 :: cells])
        memory = self.blocks(self.read(views, seen if memory is None else seen.add_(memory, alpha=_MEMORY_SHARE)))
        haste, gates, stray_gate, hints = self.write(memory).split([1, len(candidates) - 1, 1, _HINTS], 2)
        # Fast motion looks like none at first, and is lost for good once it is slowed. So this gate stays above -0.07.
        velocity, haste = found.velocity, functional.silu(4 * haste) / 4
        for candidate, gate in zip(candidates, (haste, *gates.split(1, 2)), strict=True):
            velocity = velocity.addcmul(candidate, gate)
        found = found._replace(velocity=velocity.clamp(-tracks.MAX_SPEED, tracks.MAX_SPEED), equations=None)
        # The shake has no gate, since the network cannot tell it from noise in one block, and would remove it.
        shifts = (found.steady_shifts() + shake).addcmul(strays - shake, 2 * (2 * stray_gate[:, :, None]).sigmoid())
        return Correction(found._replace(shifts=shifts), self.to_features(timeline.split(hints), features), memory)
