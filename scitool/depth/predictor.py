"""Pictures to metres."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

import cv2
import numpy as np
import torch

from scitool.core.arrays import Array, Floats, as_floats
from scitool.core.devices import choose_device
from scitool.depth.sidert import load_sidert, locate
from scitool.weights import checkpoint

_MIN_DEPTH = 0.01
_BATCH_SIZES = {"cpu": 2, "cuda": 16}


@dataclass(frozen=True)
class Picture:
    values: Floats  # (H, W), or (H, W, 3) in RGB
    white: float
    focal_px: float | None = None

    def rgb(self, size: tuple[int, ...] | None = None) -> Floats:
        """In 0..1."""
        image = resized(self.values, size or self.values.shape[:2]) / np.float32(self.white if self.white > 0 else 1)
        return as_floats((image if image.ndim == 3 else np.dstack([image] * 3)).clip(0, 1))


def white_of(frames: Iterable[Floats]) -> float:
    """The brightest frame's 99.9th percentile, so that a hot pixel does not darken the rest."""
    return max(float(np.percentile(frame[:: 1 + len(frame) // 256], 99.9) or frame.max()) for frame in frames)


def resized(image: Array, size: tuple[int, ...]) -> Array:
    shrinks = size[0] * size[1] < image.shape[0] * image.shape[1]
    return cv2.resize(image, (size[1], size[0]), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


class Predictor:
    def __init__(self, weights: str, encoder_folder: Path | None, device: str) -> None:
        self.device = choose_device(device)
        self.batch_size = _BATCH_SIZES[torch.device(self.device).type]
        self.weights = checkpoint.load(locate(weights))
        self.model = load_sidert(self.weights, encoder_folder).eval().to(self.device)

    def assumed_focal_px(self, size: tuple[int, ...]) -> float:
        """The focal length, in this picture's pixels, at which the network's own metres are right."""
        return self.model.setup.focal_px * math.sqrt(size[0] * size[1] / math.prod(self.model.input_size(size)))

    def predict(self, pictures: Iterable[Picture]) -> Iterator[Floats]:
        for size, alike in groupby(pictures, lambda picture: self.model.input_size(picture.values.shape)):
            while batch := list(islice(alike, self.batch_size)):
                images = torch.from_numpy(np.stack([picture.rgb(size) for picture in batch])).to(self.device)
                with torch.inference_mode():
                    depths = self.model(images, size)[-1].exp().clamp(_MIN_DEPTH, self.model.setup.max_depth)
                for picture, depth in zip(batch, depths.cpu().numpy(), strict=True):
                    assumed = self.assumed_focal_px(picture.values.shape)
                    yield as_floats(resized(depth, picture.values.shape) * ((picture.focal_px or assumed) / assumed))
