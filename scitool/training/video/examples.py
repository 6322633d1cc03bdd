"""Training examples: a patch of scenery through a random rig, or through the user's own."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scitool.camera import bayer
from scitool.camera.forward import expose, mask_gain
from scitool.camera.masks import binary_mask
from scitool.core.arrays import Array, Floats, as_floats
from scitool.reconstruction.learned.inputs import Inputs, network_inputs
from scitool.reconstruction.method import Snapshot
from scitool.training.video.motion import Rng, draw_patch, filmed_patch, log_uniform
from scitool.training.video.rigs import draw_error, draw_mask, leave_out_pixels

# How often each is drawn. There are few, since the convolution library compiles anew for each shape.
_FRAME_COUNTS = {2: 2, 3: 2, 4: 3, 5: 4, 6: 4, 8: 52, 10: 8, 12: 6, 16: 9, 24: 6, 32: 4}
PATCH_VOXELS = 8 * 48 * 48
_MIN_PATCH_SIDE = 28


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
    as_in_paper: bool
    patch_voxels: int = PATCH_VOXELS

    def __call__(self, rng: Rng, shape_rng: Rng) -> Batch:
        frames, side = self._draw_size(shape_rng)
        snapshots, truths = zip(*(self._example(frames, side, rng) for _ in range(self.batch_size)), strict=True)
        return Batch(network_inputs(list(snapshots), self.suited_start), torch.from_numpy(np.stack(truths)))

    def _draw_size(self, rng: Rng) -> tuple[int, int]:
        shares = np.array(list(_FRAME_COUNTS.values()))
        frames = self.rig.frames or int(rng.choice(list(_FRAME_COUNTS), p=shares / shares.sum()))
        steps = round((self.patch_voxels / max(frames, 4)) ** 0.5 / self.patch_multiple)
        side = self.patch_side or max(_MIN_PATCH_SIDE, steps * self.patch_multiple)
        if self.rig.mask is not None:
            side = min(side, *self.rig.mask.shape[1:])
        return frames, side // self.side_multiple * self.side_multiple

    def _example(self, frames: int, side: int, rng: Rng) -> tuple[Snapshot, Floats]:
        rig = self.rig
        truth = (filmed_patch if self.as_in_paper else draw_patch)(self.clips, frames, side, rng)
        seen = bayer.to_mosaic(truth, "RGGB") if rig.bayer else truth
        if rig.mask is None:
            gray = rng.random() < (0.15 if frames == 8 else 0.5)
            noisy = rng.random() < (0.8 if gray else 0.15)
            mask = binary_mask((frames, side, side), rng) if self.as_in_paper else draw_mask(frames, side, gray, rng)
            gain = mask_gain(mask)
            mask = mask / np.float32(gain)
        else:
            gain = rig.mask_gain
            noisy = rng.random() < (0.8 if np.any(rig.mask[0] % rig.mask.max()) else 0.3)
            top, left = (2 * rng.integers((length - side) // 2 + 1) for length in rig.mask.shape[1:])
            mask = as_floats(rig.mask[:, top : top + side, left : left + side])
        if rng.random() < 0.04 and not self.as_in_paper:
            mask = leave_out_pixels(seen, mask, rng)
        if rig.noise is not None:
            spread = rig.noise * float(mask.sum(0).mean()) * log_uniform(rng, 0.6, 1.6)
            error = as_floats(rng.normal(0, spread, (side, side)) * mask.any(0))
        else:
            error = (
                draw_error(seen, mask, rng) if noisy and not self.as_in_paper else np.zeros((side, side), np.float32)
            )
        # The level is told as the estimator would tell it: roughly, and with some texture mistaken for noise.
        mistaken = 0 if rng.random() < 0.15 else log_uniform(rng, 0.001, 0.045) * frames / 8
        told = float(np.hypot(np.sqrt(np.mean(error**2)) * np.exp(rng.normal(-0.1, 0.25)), mistaken))
        return Snapshot(expose(seen, mask) + error, mask, told, rig.bayer and "RGGB", gain), truth
