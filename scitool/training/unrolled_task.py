"""Training the unrolled network on captures that are simulated as it goes."""

import hashlib
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scitool.arrays import Array, Floats, as_floats
from scitool.camera import bayer
from scitool.camera.forward import expose, mask_gain
from scitool.reconstruction.method import Snapshot
from scitool.reconstruction.unrolled import NETWORK, architecture_of, network_inputs
from scitool.reconstruction.unrolled_network import SIDE_MULTIPLE, Architecture, UnrolledNetwork
from scitool.training.motion import Rng, draw_patch, log_uniform
from scitool.training.rigs import draw_error, draw_mask, leave_out_pixels
from scitool.weights.checkpoint import Checkpoint

# Few distinct counts, since the convolution library compiles anew for each shape.
_FRAME_COUNTS = {2: 2, 3: 2, 4: 3, 5: 4, 6: 4, 8: 52, 10: 8, 12: 6, 16: 9, 24: 6, 32: 4}
_PATCH_VOXELS = 8 * 48 * 48
_MIN_PATCH_SIDE = 32
_VALIDATION_PATCHES = 48
_ERROR_FLOOR = 1e-5  # 50 dB. Without it, blank patches would draw all the effort.

Example = tuple[Snapshot, Floats]


@dataclass(frozen=True)
class Rig:
    """What is known of the camera. The rest is drawn at random."""

    mask: Floats | None = None
    bayer: str | None = None
    noise: float | None = None  # As a share of a white scene's measurement.


class UnrolledTask:
    network = NETWORK
    score_name = "validation PSNR (dB)"

    def __init__(
        self,
        clips: dict[str, list[Array]],
        held_out: dict[str, list[Array]],
        rig: Rig,
        start: Checkpoint | None,
        batch_size: int,
    ) -> None:
        self._clips = [piece for pieces in clips.values() for piece in pieces]
        self._batch_size = batch_size
        self._rig = rig if rig.mask is None else replace(rig, mask=_tileable(rig.mask, rig.bayer))
        self._recipe = {
            "clips": hashlib.sha256(repr(sorted(clips)).encode()).hexdigest()[:16],
            "validation clips": sorted(held_out),
            "mask": None if rig.mask is None else hashlib.sha256(rig.mask.tobytes()).hexdigest()[:16],
            "colour": bool(rig.bayer),
            "noise": rig.noise,
        }
        architecture = architecture_of(start) if start else Architecture()
        self.model = UnrolledNetwork(replace(architecture, colour=bool(rig.bayer)))
        if start:
            start.load_into(self.model, optional_prefix=None if architecture.colour else "colour.")
        rng = np.random.default_rng(0)
        pieces = [piece for pieces in held_out.values() for piece in pieces]
        self._validation = [
            self._example(pieces, *self._draw_size(rng, 2 * _PATCH_VOXELS), rng) for _ in range(_VALIDATION_PATCHES)
        ]

    def config(self) -> dict[str, Any]:
        return asdict(self.model.architecture)

    def recipe(self) -> dict[str, Any]:
        return self._recipe

    def loss(self, model: nn.Module, rng: Rng, device: torch.device) -> Tensor:
        frames, side = self._draw_size(rng, _PATCH_VOXELS)
        return _log_error(model, [self._example(self._clips, frames, side, rng) for _ in range(self._batch_size)], device)

    def validate(self, device: torch.device) -> float:
        return -10 * float(np.mean([_log_error(self.model, [each], device).item() for each in self._validation]))

    def _draw_size(self, rng: Rng, voxels: int) -> tuple[int, int]:
        shares = np.array(list(_FRAME_COUNTS.values()))
        mask = self._rig.mask
        frames = int(rng.choice(list(_FRAME_COUNTS), p=shares / shares.sum())) if mask is None else len(mask)
        side = max(_MIN_PATCH_SIDE, round((voxels / max(frames, 4)) ** 0.5 / SIDE_MULTIPLE) * SIDE_MULTIPLE)
        return frames, side if mask is None else min(side, min(mask.shape[1:]) // SIDE_MULTIPLE * SIDE_MULTIPLE)

    def _example(self, clips: list[Array], frames: int, side: int, rng: Rng) -> Example:
        rig = self._rig
        truth = draw_patch(clips, frames, side, rng)
        seen = bayer.to_mosaic(truth, "RGGB") if rig.bayer else truth
        if rig.mask is None:
            gray = rng.random() < (0.15 if frames == 8 else 0.5)
            noisy = rng.random() < (0.8 if gray else 0.15)
            mask = draw_mask(frames, side, gray, rng)
            mask /= mask_gain(mask)
        else:
            noisy = rng.random() < (0.8 if np.any(rig.mask[0] % rig.mask.max()) else 0.3)
            top, left = (2 * rng.integers((length - side) // 2 + 1) for length in rig.mask.shape[1:])
            mask = as_floats(rig.mask[:, top : top + side, left : left + side])
        if rng.random() < 0.04:
            mask = leave_out_pixels(seen, mask, rng)
        if rig.noise is not None:
            spread = rig.noise * float(mask.sum(0).mean()) * log_uniform(rng, 0.6, 1.6)
            error = as_floats(rng.normal(0, spread, (side, side)) * mask.any(0))
        else:
            error = draw_error(seen, mask, rng) if noisy else np.zeros((side, side), np.float32)
        # The level is told as the estimator would tell it: roughly, and with some texture mistaken for noise.
        mistaken = 0 if rng.random() < 0.15 else log_uniform(rng, 0.001, 0.045) * frames / 8
        told = float(np.hypot(np.sqrt(np.mean(error**2)) * np.exp(rng.normal(-0.1, 0.25)), mistaken))
        return Snapshot(expose(seen, mask) + error, mask, told, rig.bayer and "RGGB"), truth


def _tileable(mask: Floats, order: str | None) -> Floats:
    """A rig's mask at the solvers' scale, starting on a red pixel."""
    top, left = bayer.red_site(order) if order else (0, 0)
    return as_floats(mask[:, top:, left:] / mask_gain(mask))


def _log_error(model: nn.Module, examples: list[Example], device: torch.device) -> Tensor:
    """The mean of each example's log10 squared error: minus a tenth of the PSNR."""
    frames = model(network_inputs([snapshot for snapshot, _ in examples], device))
    truth = torch.from_numpy(np.stack([truth for _, truth in examples])).to(device)
    return ((frames - truth).square().flatten(1).mean(1) + _ERROR_FLOOR).log10().mean()
