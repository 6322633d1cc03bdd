"""Training examples: a patch of scenery, exposed as a run of snapshots through a random rig or the user's own."""

from dataclasses import dataclass, replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scitool.camera import bayer
from scitool.camera.forward import expose, mask_gain
from scitool.camera.masks import binary_mask
from scitool.camera.noise_model import NoiseModel
from scitool.core.arrays import Floats, as_floats
from scitool.methods.learned.inputs import Inputs, network_inputs
from scitool.methods.learned.runs import UNSCALED, Run
from scitool.methods.method import Snapshot
from scitool.methods.own_scale import own_scale
from scitool.methods.unrolled.timeline import Timeline
from scitool.simulation.drawing import Rng, log_uniform
from scitool.training.video.clip_store import ClipStore
from scitool.training.video.lab_patches import coloured, draw_lab_patch, flicker
from scitool.training.video.motion import Shot, draw_patch, filmed_patch
from scitool.training.video.rigs import as_estimated, draw_error, draw_masks, leave_out_pixels
from scitool.training.video.timing import draw_exposures
from scitool.training.video.true_motion import TrueMotion

# How often each (snapshots in a run, frames in a snapshot) is drawn. There are few, since each is compiled anew.
_SHAPES = {
    (3, 2): 1, (1, 3): 2, (4, 4): 4, (1, 5): 2, (3, 6): 3,
    (1, 8): 19, (2, 8): 8, (3, 8): 24, (5, 8): 6,
    (2, 10): 5, (1, 14): 8, (2, 14): 4, (2, 16): 3, (1, 20): 3, (1, 32): 4, (1, 50): 2, (1, 64): 2,
}  # fmt: skip
_GRAY_SHARES, _USUAL_GRAY_SHARE = {8: 0.12, 14: 0.75}, 0.35  # Of masks, by frame count: 8 is mostly simulated.
_LAB_SHARE, _COLOUR_LAB_SHARE = 0.3, 0.15
_FLICKER_SHARE, _LEFT_OUT_SHARE = 0.07, 0.04
_NOISY_SHARE, _NOISY_SHARE_IF_SIMULATED = 0.85, 0.2  # Everyday video through a binary mask is seldom a real capture.
_OWN_RANGE_SHARE = 0.15  # Of everyday patches. The others keep the range of the picture that they were cut from.
# Of the truth's range. Where all that is bright is left out, the error in units of the rest would swamp a batch.
_LEAST_SEEN_RANGE = 0.01
PATCH_VOXELS = 8 * 72 * 72
_MIN_PATCH_SIDE = 32


class Batch(NamedTuple):
    """Examples of one shape."""

    inputs: Inputs
    truth: Tensor
    motion: TrueMotion | None = None


@dataclass(frozen=True, kw_only=True)
class Rig:
    """What is known of the camera. The rest is drawn at random."""

    mask: Floats | None = None  # At the solvers' scale, and starting on a red pixel.
    mask_gain: float = 1.0
    frames: int | None = None
    bayer: str | None = None
    noise: float | None = None  # As a share of a white scene's measurement.

    @classmethod
    def with_mask(cls, patterns: Floats, order: str | None, noise: float | None) -> "Rig":
        """Return the rig that has these patterns."""
        top, left = bayer.red_site(order) if order else (0, 0)
        gain = mask_gain(patterns)
        mask = as_floats(patterns[:, top:, left:] / gain)
        return cls(mask=mask, mask_gain=gain, frames=len(patterns), bayer=order, noise=noise)


@dataclass(frozen=True, kw_only=True)
class Examples:
    """Draws batches. It is sent to worker processes."""

    clips: ClipStore
    gray_clips: ClipStore | None = None  # With these, a Bayer rig's batches are mixed with gray ones.
    rig: Rig
    batch_size: int
    patch_side: int | None
    patch_multiple: int
    side_multiple: int
    suited_start: bool
    lab_scenes: bool  # Only a network that scales each snapshot by its own content can learn them.
    joins_snapshots: bool
    as_in_paper: bool
    patch_voxels: int = PATCH_VOXELS
    with_motion: bool = False

    def __call__(self, rng: Rng, shape_rng: Rng) -> Batch:
        """Return a batch, whose shape depends on `shape_rng` alone."""
        snapshots, frames, side = self._draw_size(shape_rng)
        source = self
        # A third of the commonest shapes are Bayer, which keeps the number of shapes small.
        if self.gray_clips and not (frames in (8, self.rig.frames) and shape_rng.random() < 1 / 3):
            source = replace(self, clips=self.gray_clips, rig=replace(self.rig, bayer=None))
        examples = (source.example(snapshots, frames, side, rng) for _ in range(self.batch_size))
        runs, truths = zip(*examples, strict=True)
        inputs, truth = network_inputs(runs, self.suited_start), torch.from_numpy(np.concatenate(truths))
        motion = TrueMotion.of(truth, inputs.span, Timeline(inputs.gaps, frames)) if self.with_motion else None
        return Batch(inputs, truth, motion)

    def _draw_size(self, rng: Rng) -> tuple[int, int, int]:
        shares = np.array(list(_SHAPES.values()))
        snapshots, frames = list(_SHAPES)[rng.choice(len(shares), p=shares / shares.sum())]
        snapshots, frames = snapshots if self.joins_snapshots else 1, self.rig.frames or frames
        steps = round((self.patch_voxels / max(snapshots * frames, 4)) ** 0.5 / self.patch_multiple)
        side = self.patch_side or max(_MIN_PATCH_SIDE, steps * self.patch_multiple)
        if self.rig.mask is not None:
            side = min(side, *self.rig.mask.shape[1:])
        return snapshots, frames, side // self.side_multiple * self.side_multiple

    def example(self, count: int, frames: int, side: int, rng: Rng) -> tuple[Run, Floats]:
        """Return a run of `count` snapshots, and its true frames as (count, frames, side, side[, 3])."""
        is_usual = not self.as_in_paper
        is_lab = self.lab_scenes and is_usual and rng.random() < (_COLOUR_LAB_SHARE if self.rig.bayer else _LAB_SHARE)
        film = self._lab_scene if is_lab else self._everyday_scene
        truth, gaps = draw_exposures(lambda length: film(Shot.of(length, side, frames), rng), count, frames, rng)
        snapshots = [replace(each, gap=gap) for each, gap in zip(self._exposed(truth, is_lab, rng), gaps, strict=True)]
        if not (is_lab or (self.lab_scenes and is_usual and rng.random() < _OWN_RANGE_SHARE)):
            return Run(snapshots, [UNSCALED] * count), truth
        widening = log_uniform(rng, 1, 4) if rng.random() < 0.5 else 1  # The picture's brightest part is elsewhere.
        least = _LEAST_SEEN_RANGE * float(np.ptp(truth))
        ranges = [replace(each, span=max(each.span * widening, least)) for each in map(own_scale, snapshots)]
        run, scale = Run.scaled(snapshots, ranges)
        return run, as_floats((truth - scale.black) / scale.span)

    def _exposed(self, truth: Floats, is_lab: bool, rng: Rng) -> list[Snapshot]:
        """Return the snapshots. They are exposed side by side, as one picture, to share the rig's errors."""
        (count, frames, side), order = truth.shape[:3], self.rig.bayer and "RGGB"
        seen = np.concatenate(bayer.to_mosaic(truth, order) if order else truth, 2)
        mask, gain, is_gray = self._masks(count, frames, side, rng)
        if not self.as_in_paper and rng.random() < _LEFT_OUT_SHARE:
            mask = leave_out_pixels(seen, mask, rng)
        clean, exposure = expose(seen, mask), mask.sum(0)
        error, model = np.zeros_like(clean), NoiseModel(0.0)
        if self.rig.noise is not None:
            spread = self.rig.noise * float(exposure.mean()) * log_uniform(rng, 0.6, 1.6)
            error, model = as_floats(rng.normal(0, spread, clean.shape) * (exposure > 0)), NoiseModel(spread**2)
        elif not self.as_in_paper and rng.random() < (_NOISY_SHARE if is_gray or is_lab else _NOISY_SHARE_IF_SIMULATED):
            error, model = draw_error(seen, mask, rng)
        variance = as_estimated(model, clean, frames, rng).variance(clean + error, exposure, order)
        noise = float(variance.mean()) ** 0.5
        whole = Snapshot(meas=clean + error, mask=mask, noise=noise, bayer=order, mask_gain=gain, variance=variance)
        return [whole.with_images(itemgetter((..., slice(n * side, (n + 1) * side)))) for n in range(count)]

    def _everyday_scene(self, shot: Shot, rng: Rng) -> Floats:
        if self.as_in_paper:
            return filmed_patch(self.clips, shot, rng)
        patch = draw_patch(self.clips, shot, rng)
        return as_floats((patch.T * flicker(shot.frames, rng).ravel()).T) if rng.random() < _FLICKER_SHARE else patch

    def _lab_scene(self, shot: Shot, rng: Rng) -> Floats:
        """Return a generated lab scene with white at 1."""

        def footage(count: int) -> Floats:
            patch = (draw_patch if count > 1 else filmed_patch)(self.clips, shot._replace(frames=count), rng)
            return bayer.to_gray(patch) if self.rig.bayer else patch

        patch = draw_lab_patch(footage, shot, rng)
        patch = coloured(patch, rng) if self.rig.bayer else patch
        return as_floats(patch / (patch.max() + 1e-6))

    def _masks(self, count: int, frames: int, side: int, rng: Rng) -> tuple[Floats, float, bool]:
        """Return the masks side by side at the solvers' scale, what they were divided by, and whether they are gray."""
        if (own := self.rig.mask) is not None:
            top, left = (2 * rng.integers((length - side) // 2 + 1) for length in own.shape[1:])
            part = as_floats(own[:, top : top + side, left : left + side])
            return np.tile(part, count), self.rig.mask_gain, bool(np.any((part > 0) & (part < part.max())))
        if self.as_in_paper:
            mask, is_gray = np.tile(binary_mask((frames, side, side), rng), count), False
        else:
            is_gray = rng.random() < _GRAY_SHARES.get(frames, _USUAL_GRAY_SHARE)
            mask = draw_masks(count, frames, side, is_gray, rng)
        gain = mask_gain(mask)
        return mask / np.float32(gain), gain, is_gray
