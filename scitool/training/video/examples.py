"""Training examples: a patch of scenery through a random rig, or through the user's own."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scitool.camera import bayer
from scitool.camera.forward import expose, mask_gain
from scitool.camera.masks import binary_mask
from scitool.camera.noise_model import NoiseModel
from scitool.core.arrays import Array, Floats, as_floats
from scitool.methods.learned.inputs import Inputs, network_inputs
from scitool.methods.method import Snapshot
from scitool.methods.own_scale import own_scale
from scitool.simulation.drawing import Rng, log_uniform
from scitool.training.video.lab_patches import coloured, draw_lab_patch, flicker
from scitool.training.video.motion import draw_patch, filmed_patch
from scitool.training.video.rigs import as_estimated, draw_error, draw_mask, leave_out_pixels

# How often each is drawn. There are few, since the convolution library compiles anew for each shape.
_FRAME_COUNTS = {2: 1, 3: 2, 4: 3, 5: 4, 6: 4, 8: 54, 10: 7, 14: 12, 20: 6, 30: 5}
_GRAY_SHARES, _USUAL_GRAY_SHARE = {8: 0.12, 14: 0.75}, 0.4  # Of masks, by frame count: 8 is mostly simulated.
_LAB_SHARE, _COLOUR_LAB_SHARE = 0.27, 0.15
_FLICKER_SHARE = _LEFT_OUT_SHARE = 0.04
_NOISY_SHARE, _NOISY_SHARE_IF_SIMULATED = 0.85, 0.12  # Everyday video through a binary mask is seldom a real capture.
PATCH_VOXELS = 8 * 60 * 60
_MIN_PATCH_SIDE = 32


class Batch(NamedTuple):
    """Examples of one shape."""

    inputs: Inputs
    truth: Tensor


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
        top, left = bayer.red_site(order) if order else (0, 0)
        gain = mask_gain(patterns)
        mask = as_floats(patterns[:, top:, left:] / gain)
        return cls(mask=mask, mask_gain=gain, frames=len(patterns), bayer=order, noise=noise)


@dataclass(frozen=True, kw_only=True)
class Examples:
    """Draws batches. It is sent to worker processes."""

    clips: list[Array]
    rig: Rig
    batch_size: int
    patch_side: int | None
    patch_multiple: int
    side_multiple: int
    suited_start: bool
    lab_scenes: bool  # Only a network that scales each snapshot by its own content can learn them.
    as_in_paper: bool
    patch_voxels: int = PATCH_VOXELS

    def __call__(self, rng: Rng, shape_rng: Rng) -> Batch:
        frames, side = self._draw_size(shape_rng)
        snapshots, truths = zip(*(self.example(frames, side, rng) for _ in range(self.batch_size)), strict=True)
        return Batch(network_inputs(list(snapshots), self.suited_start), torch.from_numpy(np.stack(truths)))

    def _draw_size(self, rng: Rng) -> tuple[int, int]:
        shares = np.array(list(_FRAME_COUNTS.values()))
        frames = self.rig.frames or int(rng.choice(list(_FRAME_COUNTS), p=shares / shares.sum()))
        steps = round((self.patch_voxels / max(frames, 4)) ** 0.5 / self.patch_multiple)
        side = self.patch_side or max(_MIN_PATCH_SIDE, steps * self.patch_multiple)
        if self.rig.mask is not None:
            side = min(side, *self.rig.mask.shape[1:])
        return frames, side // self.side_multiple * self.side_multiple

    def example(self, frames: int, side: int, rng: Rng) -> tuple[Snapshot, Floats]:
        order = self.rig.bayer and "RGGB"
        is_lab = (
            self.lab_scenes and not self.as_in_paper and rng.random() < (_COLOUR_LAB_SHARE if order else _LAB_SHARE)
        )
        truth = self._lab_scene(frames, side, rng) if is_lab else self._everyday_scene(frames, side, rng)
        seen = bayer.to_mosaic(truth, order) if order else truth
        mask, gain, is_gray = self._mask(frames, side, rng)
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
        snapshot = Snapshot(meas=clean + error, mask=mask, noise=noise, bayer=order, mask_gain=gain, variance=variance)
        if not is_lab:
            return snapshot, truth
        scale = own_scale(snapshot)
        if rng.random() < 0.5:  # The brightest part of the frame is elsewhere.
            scale = replace(scale, span=scale.span * log_uniform(rng, 1, 4))
        return scale.applied_to(snapshot), as_floats((truth - scale.black) / scale.span)

    def _everyday_scene(self, frames: int, side: int, rng: Rng) -> Floats:
        if self.as_in_paper:
            return filmed_patch(self.clips, frames, side, rng)
        patch = draw_patch(self.clips, frames, side, rng)
        return as_floats((patch.T * flicker(frames, rng).ravel()).T) if rng.random() < _FLICKER_SHARE else patch

    def _lab_scene(self, frames: int, side: int, rng: Rng) -> Floats:
        """With white at 1."""

        def footage(count: int) -> Floats:
            patch = (draw_patch if count > 1 else filmed_patch)(self.clips, count, side, rng)
            return bayer.to_gray(patch) if self.rig.bayer else patch

        patch = draw_lab_patch(footage, frames, side, rng)
        patch = coloured(patch, rng) if self.rig.bayer else patch
        return as_floats(patch / (patch.max() + 1e-6))

    def _mask(self, frames: int, side: int, rng: Rng) -> tuple[Floats, float, bool]:
        """At the solvers' scale, with what it was divided by, and whether it is gray."""
        if (own := self.rig.mask) is not None:
            top, left = (2 * rng.integers((length - side) // 2 + 1) for length in own.shape[1:])
            part = as_floats(own[:, top : top + side, left : left + side])
            return part, self.rig.mask_gain, bool(np.any((part > 0) & (part < part.max())))
        is_gray = not self.as_in_paper and rng.random() < _GRAY_SHARES.get(frames, _USUAL_GRAY_SHARE)
        mask = binary_mask((frames, side, side), rng) if self.as_in_paper else draw_mask(frames, side, is_gray, rng)
        return mask / np.float32(mask_gain(mask)), mask_gain(mask), is_gray
