"""Training a video network on captures that are simulated as it goes."""

import hashlib
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scitool.arrays import Array, Floats, as_floats
from scitool.camera import bayer
from scitool.camera.forward import expose, mask_gain
from scitool.camera.masks import binary_mask
from scitool.reconstruction.method import Snapshot
from scitool.reconstruction.network_inputs import network_inputs
from scitool.reconstruction.stformer_network import STFormer
from scitool.reconstruction.unrolled_network import UnrolledNetwork
from scitool.training.motion import Rng, draw_patch, filmed_patch, log_uniform
from scitool.training.rigs import draw_error, draw_mask, leave_out_pixels

# Few distinct counts, since the convolution library compiles anew for each shape.
_FRAME_COUNTS = {2: 2, 3: 2, 4: 3, 5: 4, 6: 4, 8: 52, 10: 8, 12: 6, 16: 9, 24: 6, 32: 4}
_PATCH_VOXELS = 8 * 48 * 48
_MIN_PATCH_SIDE = 28
_VALIDATION_PATCHES = 48
_ERROR_FLOOR = 1e-5  # 50 dB. Without it, blank patches would draw all the effort.

Example = tuple[Snapshot, Floats]


@dataclass(frozen=True)
class Rig:
    """What is known of the camera. The rest is drawn at random."""

    mask: Floats | None = None
    frames: int | None = None
    bayer: str | None = None
    noise: float | None = None  # As a share of a white scene's measurement.


class VideoTask:
    """With `paper_epochs`: clips as filmed, clean binary masks and a squared loss, as STFormer's authors trained."""

    score_name = "validation PSNR (dB)"

    def __init__(
        self,
        model: UnrolledNetwork | STFormer,
        clips: dict[str, list[Array]],
        held_out: dict[str, list[Array]],
        rig: Rig,
        batch_size: int,
        patch_side: int | None = None,
        paper_epochs: int | None = None,
    ) -> None:
        self.model, self.network = model, model.name
        self._clips = [piece for pieces in clips.values() for piece in pieces]
        self._batch_size, self._patch_side, self._epochs = batch_size, patch_side, paper_epochs
        self._as_in_paper = paper_epochs is not None
        self.data_summary = f"{len(clips)} clips, with {len(held_out)} more for validation"
        self._mask_gain = None if rig.mask is None else mask_gain(rig.mask)
        self._rig = rig if rig.mask is None else replace(rig, mask=_tileable(rig.mask, rig.bayer))
        self._recipe = {
            "clips": hashlib.sha256(repr(sorted(clips)).encode()).hexdigest()[:16],
            "validation clips": sorted(held_out),
            "mask": None if rig.mask is None else hashlib.sha256(rig.mask.tobytes()).hexdigest()[:16],
            "colour": bool(rig.bayer),
            "noise": rig.noise,
            "frames": rig.frames,
            "patch size": patch_side,
            "paper's recipe": self._as_in_paper,
        }
        rng = np.random.default_rng(0)
        pieces = [piece for pieces in held_out.values() for piece in pieces]
        self._validation = [
            self._example(pieces, *self._draw_size(rng, 2 * _PATCH_VOXELS), rng) for _ in range(_VALIDATION_PATCHES)
        ]

    def config(self) -> dict[str, Any]:
        return asdict(self.model.architecture)

    def recipe(self) -> dict[str, Any]:
        return self._recipe

    def usual_steps(self, processes: int) -> int | None:
        """An epoch has one example for each frame of the clips."""
        return self._epochs and max(1, self._epochs * sum(map(len, self._clips)) // (self._batch_size * processes))

    def loss(self, model: nn.Module, rng: Rng, shape_rng: Rng, device: torch.device) -> Tensor:
        frames, side = self._draw_size(shape_rng, _PATCH_VOXELS)
        examples = [self._example(self._clips, frames, side, rng) for _ in range(self._batch_size)]
        errors = self._squared_errors(model, examples, device)
        return errors.mean() if self._as_in_paper else (errors + _ERROR_FLOOR).log10().mean()

    def validate(self, device: torch.device) -> float:
        errors = torch.cat([self._squared_errors(self.model, [each], device) for each in self._validation])
        return -10 * float((errors + _ERROR_FLOOR).log10().mean())

    def _squared_errors(self, model: nn.Module, examples: list[Example], device: torch.device) -> Tensor:
        snapshots = [snapshot for snapshot, _ in examples]
        frames = model(network_inputs(snapshots, device, self.model.architecture.follows_motion))
        truth = torch.from_numpy(np.stack([truth for _, truth in examples])).to(device)
        return (frames - truth).square().flatten(1).mean(1)

    def _draw_size(self, rng: Rng, voxels: int) -> tuple[int, int]:
        shares = np.array(list(_FRAME_COUNTS.values()))
        mask, multiple = self._rig.mask, self.model.side_multiple
        frames = self._rig.frames or int(rng.choice(list(_FRAME_COUNTS), p=shares / shares.sum()))
        step = self.model.patch_multiple
        side = self._patch_side or max(_MIN_PATCH_SIDE, round((voxels / max(frames, 4)) ** 0.5 / step) * step)
        return frames, (side if mask is None else min(side, *mask.shape[1:])) // multiple * multiple

    def _example(self, clips: list[Array], frames: int, side: int, rng: Rng) -> Example:
        rig = self._rig
        truth = (filmed_patch if self._as_in_paper else draw_patch)(clips, frames, side, rng)
        seen = bayer.to_mosaic(truth, "RGGB") if rig.bayer else truth
        if rig.mask is None:
            gray = rng.random() < (0.15 if frames == 8 else 0.5)
            noisy = rng.random() < (0.8 if gray else 0.15)
            mask = binary_mask((frames, side, side), rng) if self._as_in_paper else draw_mask(frames, side, gray, rng)
            gain = mask_gain(mask)
            mask = mask / np.float32(gain)
        else:
            gain = self._mask_gain or 1
            noisy = rng.random() < (0.8 if np.any(rig.mask[0] % rig.mask.max()) else 0.3)
            top, left = (2 * rng.integers((length - side) // 2 + 1) for length in rig.mask.shape[1:])
            mask = as_floats(rig.mask[:, top : top + side, left : left + side])
        if rng.random() < 0.04 and not self._as_in_paper:
            mask = leave_out_pixels(seen, mask, rng)
        if rig.noise is not None:
            spread = rig.noise * float(mask.sum(0).mean()) * log_uniform(rng, 0.6, 1.6)
            error = as_floats(rng.normal(0, spread, (side, side)) * mask.any(0))
        else:
            error = (
                draw_error(seen, mask, rng) if noisy and not self._as_in_paper else np.zeros((side, side), np.float32)
            )
        # The level is told as the estimator would tell it: roughly, and with some texture mistaken for noise.
        mistaken = 0 if rng.random() < 0.15 else log_uniform(rng, 0.001, 0.045) * frames / 8
        told = float(np.hypot(np.sqrt(np.mean(error**2)) * np.exp(rng.normal(-0.1, 0.25)), mistaken))
        return Snapshot(expose(seen, mask) + error, mask, told, rig.bayer and "RGGB", gain), truth


def _tileable(mask: Floats, order: str | None) -> Floats:
    """A rig's mask at the solvers' scale, starting on a red pixel."""
    top, left = bayer.red_site(order) if order else (0, 0)
    return as_floats(mask[:, top:, left:] / mask_gain(mask))
