"""Training a video network on captures that are simulated as it goes."""

import hashlib
import math
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from scitool.core.arrays import Array
from scitool.core.devices import to_device
from scitool.methods.learned.network import VideoNetwork
from scitool.training.video.clip_store import ClipStore
from scitool.training.video.examples import PATCH_VOXELS, Batch, Examples, Rig

_VALIDATION_PATCHES = 48
_ERROR_FLOOR = 1.5e-5  # This is 48 dB. Without it, blank patches would draw all the effort.
# A picture's error is mostly that of its hardest patches, so those count for more than they would under a logarithm.
_ERROR_POWER, _USUAL_ERROR = 0.2, 1e-3
_BORDER, _BORDER_WEIGHT = 4, 0.35  # Borders are a far larger part of a patch than of a picture.
_MOTION_WEIGHT = 0.05


class VideoTask:
    """Trains a video network. With `paper_epochs`, the data and the loss are those of STFormer's authors."""

    score_name = "validation PSNR (dB)"
    suits_cuda_graphs = True

    def __init__(
        self,
        model: VideoNetwork,
        clips: dict[str, list[Array]],
        held_out: dict[str, list[Array]],
        *,
        rig: Rig,
        batch_size: int,
        patch_side: int | None = None,
        patch_voxels: int = PATCH_VOXELS,
        paper_epochs: int | None = None,
    ) -> None:
        self.model, self.network, self._epochs = model, model.name, paper_epochs
        self.data_summary = f"{len(clips)} clips, with {len(held_out)} more for validation"
        mixes_gray = bool(rig.bayer) and not model.architecture.colour
        self._correctors = list(getattr(model, "correctors", {}).values())
        self.draw = Examples(
            **_stores(clips, mixes_gray),
            rig=rig,
            batch_size=batch_size,
            patch_side=patch_side,
            patch_voxels=patch_voxels,
            patch_multiple=model.patch_multiple,
            side_multiple=model.side_multiple,
            suited_start=model.architecture.follows_motion,
            lab_scenes=model.self_scaling,
            joins_snapshots=model.joins_snapshots,
            as_in_paper=paper_epochs is not None,
            with_motion=bool(self._correctors),
        )
        self._recipe = {
            "clips": hashlib.sha256(repr(sorted(clips)).encode()).hexdigest()[:16],
            "validation clips": sorted(held_out),
            "mask": None if rig.mask is None else hashlib.sha256(rig.mask.tobytes()).hexdigest()[:16],
            "colour": bool(rig.bayer),
            "noise": rig.noise,
            "frames": rig.frames,
            "patch size": patch_side,
            "paper's recipe": self.draw.as_in_paper,
        }
        rng = np.random.default_rng(0)
        draw_held_out = replace(
            self.draw,
            **_stores(held_out, mixes_gray),
            batch_size=1,
            patch_voxels=max(patch_voxels, 2 * PATCH_VOXELS),
            with_motion=False,
        )
        self._validation = [draw_held_out(rng, rng) for _ in range(_VALIDATION_PATCHES)]

    def config(self) -> dict[str, Any]:
        """Return what rebuilds the network from a checkpoint."""
        return asdict(self.model.architecture)

    def recipe(self) -> dict[str, Any]:
        """Return what must not change when a run resumes."""
        return self._recipe

    def usual_steps(self, processes: int) -> int | None:
        """Return the steps of the paper's epochs, each of which has one example for each frame of the clips."""
        frames = sum(map(len, self.draw.clips))
        return self._epochs and max(1, self._epochs * frames // (self.draw.batch_size * processes))

    def loss(self, model: nn.Module, batch: Batch, device: torch.device) -> Tensor:
        """Return a low power of the snapshots' squared errors and the motion's loss, or the paper's plain mean."""
        if self.draw.as_in_paper:
            return _squared_errors(model, batch, device).mean()
        found: list[Tensor] = []
        with ExitStack() as hooks:
            for each in self._correctors:
                hooks.enter_context(each.register_forward_hook(lambda *given: found.append(given[-1].tracks.shifts)))
            errors = _squared_errors(model, batch, device, _BORDER_WEIGHT)
        # At the usual error, this has the slope of a logarithm to base 10.
        loss = ((errors + _ERROR_FLOOR) / _USUAL_ERROR).pow(_ERROR_POWER).mean() / (_ERROR_POWER * math.log(10))
        if batch.motion:
            loss = loss + _MOTION_WEIGHT * torch.stack(list(map(batch.motion.to(device).loss, found))).mean()
        return loss

    def validate(self, device: torch.device) -> float:
        """Return the mean PSNR of the held-out examples' snapshots."""
        errors = torch.cat([_squared_errors(self.model, batch, device) for batch in self._validation])
        return -10 * float((errors + _ERROR_FLOOR).log10().mean())


def _stores(clips: dict[str, list[Array]], mixes_gray: bool) -> dict[str, Any]:
    pieces = [piece for each in clips.values() for piece in each]
    return {"clips": ClipStore(pieces), "gray_clips": ClipStore(map(_in_gray, pieces)) if mixes_gray else None}


def _in_gray(clip: Array) -> Array:
    return cv2.cvtColor(clip.reshape(-1, *clip.shape[2:]), cv2.COLOR_RGB2GRAY).reshape(clip.shape[:3])


def _squared_errors(model: nn.Module, batch: Batch, device: torch.device, border_weight: float = 1) -> Tensor:
    """Return each snapshot's mean squared error, in units of its own range."""
    inputs = batch.inputs.to(device)
    squares = (model(inputs) - to_device(batch.truth, device)).square()
    weights = torch.full_like(squares[0, 0], border_weight)
    weights[_BORDER:-_BORDER, _BORDER:-_BORDER] = 1
    return (squares * (weights / weights.mean())).flatten(1).mean(1) / inputs.span.square()
