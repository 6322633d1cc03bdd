"""Estimating depth in metres for pictures and videos."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from scitool.camera.stack import Stack
from scitool.core.arrays import Array, Floats, as_floats
from scitool.core.devices import choose_device, has_bfloat16, parse_precision
from scitool.core.errors import ScitoolError, warn
from scitool.core.wording import FOCAL_LENGTH_IN_PIXELS, option
from scitool.depth.edges import follow_edges
from scitool.depth.memory_bank import similarities
from scitool.depth.sidert import load_sidert, locate
from scitool.depth.steady import Steadier
from scitool.weights import checkpoint

_MIN_DEPTH = 0.01
_WIDEST_DEGREES, _WIDEST_USUAL_DEGREES = 140, 115
_MIN_SIMILARITY = 0.29  # Validation rooms and streets have 0.37 or more, and close-ups 0.27 or less.
_BATCH_SIZES = {"cpu": 2, "cuda": 16}


@dataclass(frozen=True)
class Picture:
    """A picture is a photograph or a frame of a video, with its white value and its focal length in pixels."""

    values: Floats  # (H, W), or (H, W, 3) in RGB
    white: float
    focal_px: float | None = None
    frame_number: int | None = None  # From 0, in a video whose depth is to be held steady.

    def rgb(self, size: tuple[int, ...] | None = None) -> Floats:
        """Return the picture as RGB from 0 to 1, scaled to `size` if that is given."""
        image = resized(self.values, size or self.values.shape[:2]) / np.float32(self.white if self.white > 0 else 1)
        return as_floats((image if image.ndim == 3 else np.dstack([image] * 3)).clip(0, 1))


def pictures_of(stack: Stack, white: float, focal_px: float | None, steady: bool) -> Iterator[Picture]:
    """Yield a stack's frames as pictures. With `steady`, they count as one video."""
    for number, frame in enumerate(stack.frames()):
        yield Picture(frame, white, focal_px, number if steady else None)


def white_of(frames: Iterable[Floats]) -> float:
    """Return the value that counts as white: the highest 99.9th percentile, so that a hot pixel has no effect."""
    return max(float(np.percentile(frame[:: 1 + len(frame) // 256], 99.9) or frame.max()) for frame in frames)


def resized(image: Array, size: tuple[int, ...]) -> Array:
    """Return an image scaled to these rows and columns, averaging where it shrinks."""
    shrinks = size[0] * size[1] < image.shape[0] * image.shape[1]
    return cv2.resize(image, (size[1], size[0]), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def check_focal_length(focal_px: float, size: tuple[int, ...], subject: str) -> None:
    """Refuse a focal length that gives an impossible field of view, and warn of one that gives a rare one."""
    degrees = 2 * math.degrees(math.atan(max(size) / 2 / focal_px))
    remedy = (
        f"Is it in millimetres? {FOCAL_LENGTH_IN_PIXELS}: on a 36 mm sensor, {focal_px * max(size) / 36:.0f} pixels."
    )
    if degrees > _WIDEST_DEGREES:
        raise ScitoolError(
            f"A focal length of {focal_px:g} pixels gives {subject} a field of view of {degrees:.0f}°, which no lens "
            f"without strong distortion has. {remedy}"
        )
    if degrees > _WIDEST_USUAL_DEGREES:
        warn(f"A focal length of {focal_px:g} pixels is a field of view of {degrees:.0f}°, which is rare. {remedy}")


@dataclass(frozen=True)
class Estimate:
    """An estimate is one picture's depth, and what is known about its reliability."""

    metres: Floats
    scenery: str  # Of the head that gave it, or empty.
    is_unfamiliar: bool
    focal_px: float  # As given, or else that of the camera that the head was trained for.


class Predictor:
    """A predictor holds a checkpoint's network on a device, ready to estimate depth."""

    def __init__(self, weights: str, encoder_folder: Path | None, device: str, precision: str = "auto") -> None:
        self.device = choose_device(device)
        self.batch_size = _BATCH_SIZES[torch.device(self.device).type]
        self.weights = checkpoint.load(locate(weights))
        self.model = load_sidert(self.weights, encoder_folder).eval().to(self.device)
        is_half = parse_precision(precision) == "auto" and has_bfloat16(self.device)
        self.precision = "bfloat16" if is_half else "float32"

    def predict(self, pictures: Iterable[Picture], scenery: str | None = None) -> Iterator[Estimate]:
        """Yield the depth of each picture, in order.

        Without a `scenery`, each picture goes to the head whose training pictures it is most like. A shot of a video
        keeps the head of its first frame.
        """
        allowed, steadier, last = self._heads_for(scenery), Steadier(), None
        heads = [self.model.heads()[number] for number in allowed]
        for picture, rgb, maps in self._encoded(pictures):
            change = None if picture.frame_number is None else steadier.compare(rgb)
            change = change if picture.frame_number else None  # A video's first frame has none before it.
            with torch.inference_mode():
                all_similarities = similarities([each.memory for each in self.model.heads()], maps[-1])
                allowed_similarities = [all_similarities[number] for number in allowed]
                head = last if change and last else heads[int(np.argmax(allowed_similarities))]
                log_depth = head.decoder(maps, rgb.shape[:2])[-1][0].cpu().numpy()
            log_depth = follow_edges(log_depth, rgb)
            log_depth = steadier.steady(log_depth.clip(math.log(_MIN_DEPTH), math.log(head.max_depth)), change)
            size, last = picture.values.shape[:2], head
            own_focal_px = head.focal_px * math.sqrt(math.prod(size) / log_depth.size)
            focal_px = picture.focal_px or own_focal_px
            metres = as_floats(resized(np.exp(log_depth), size) * (focal_px / own_focal_px))
            yield Estimate(metres, head.scenery, max(allowed_similarities) < _MIN_SIMILARITY, focal_px)

    def _heads_for(self, scenery: str | None) -> list[int]:
        heads = self.model.heads()
        chosen = [n for n, head in enumerate(heads) if scenery is None or head.scenery == scenery.strip().lower()]
        if not chosen:
            known = " or ".join(head.scenery for head in heads if head.scenery)
            remedy = (
                f"Give {option('scenery', known)}, or leave it out." if known else f"Leave out {option('scenery')}."
            )
            raise ScitoolError(f"{self.weights.path.name} has no head for {scenery!r} scenes. {remedy}")
        return chosen

    def _encoded(self, pictures: Iterable[Picture]) -> Iterator[tuple[Picture, Floats, list[Tensor]]]:
        half = partial(torch.autocast, torch.device(self.device).type, torch.bfloat16, self.precision != "float32")
        for size, alike in groupby(pictures, lambda picture: self.model.input_size(picture.values.shape)):
            while batch := list(islice(alike, self.batch_size)):
                images = np.stack([picture.rgb(size) for picture in batch])
                with torch.inference_mode(), half():
                    maps = [each.float() for each in self.model.encode(torch.from_numpy(images).to(self.device))]
                for number, picture in enumerate(batch):
                    yield picture, images[number], [each[number : number + 1] for each in maps]


def warn_of_unfamiliar(subject: str) -> None:
    """Warn that pictures are unlike the training data. `subject` names them, and ends in "is" or "are"."""
    warn(
        f"{subject} unlike the pictures that these weights were trained on, so the metres may be wrong by any factor, "
        "as they are for a close-up or a microscope. Take the map as an ordering at best."
    )
