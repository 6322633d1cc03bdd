"""SideRT at work: its precision, its batches, and the head for each picture."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from scitool.core.devices import has_bfloat16
from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.depth.edges import follow_edges
from scitool.depth.int8 import KERNELS, with_kernels
from scitool.depth.memory_bank import similarities
from scitool.depth.network import Output, Prediction, View
from scitool.depth.sidert import load_sidert, locate
from scitool.kernels.cpu.edge_filter import smooth_row
from scitool.kernels.cpu.runtime.kernel import prepare
from scitool.kernels.cpu.token_products import HAS_AVX2
from scitool.weights import checkpoint

_MIN_DEPTH = 0.01
_MIN_SIMILARITY = 0.29  # Validation rooms and streets have 0.37 or more, and close-ups 0.27 or less.
_BATCH_SIZES = {"cpu": 2, "cuda": 16}


class SideRTNetwork:
    """This is a SideRT checkpoint on a device."""

    published_name: str | None = None
    output: Output = "metres"

    def __init__(self, weights: str, encoder_folder: Path | None, device: str, precision: str) -> None:
        self._device, self._weights = torch.device(device), checkpoint.load(locate(weights))
        self.fingerprint, self.batch_size = self._weights.fingerprint, _BATCH_SIZES[self._device.type]
        is_int8 = precision == "auto" and device == "cpu" and HAS_AVX2
        prepare([*KERNELS, smooth_row] if is_int8 else [smooth_row])  # They compile while the encoder loads.
        self.model, self.precision = load_sidert(self._weights, encoder_folder).eval().to(device), "float32"
        if is_int8:
            self.model, self.precision = with_kernels(self.model), "int8"
        elif precision == "auto" and has_bfloat16(device):
            self.precision = "bfloat16"

    def input_size(self, size: tuple[int, ...]) -> tuple[int, ...]:
        """Return the rows and columns to which a scene of this size is scaled for the encoder."""
        return self.model.input_size(size)

    def predict(self, views: Iterable[View], scenery: str | None) -> Iterator[Prediction]:
        """Yield a prediction for each view, in order.

        Without a `scenery`, each view goes to the head whose training pictures it is most like. A shot of a video
        keeps the head of its first frame.
        """
        allowed, heads, head = self._heads_for(scenery), self.model.heads(), None
        for view, maps in self._encoded(views):
            with torch.inference_mode():
                likeness = similarities([each.memory for each in heads], maps[-1])
                likest = max(allowed, key=likeness.__getitem__)
                head = head if head and view.is_same_shot else heads[likest]
                log_depth = head.decoder(maps, view.rgb.shape[:2])[-1][0].cpu().numpy()
            log_depth = follow_edges(log_depth, view.rgb).clip(math.log(_MIN_DEPTH), math.log(head.max_depth))
            own_focal_px = head.focal_px * math.sqrt(math.prod(view.size) / log_depth.size)
            focal_px = view.focal_px or own_focal_px
            log_depth += math.log(focal_px / own_focal_px)
            yield Prediction(log_depth, focal_px, head.scenery, likeness[likest] < _MIN_SIMILARITY)

    def _heads_for(self, scenery: str | None) -> list[int]:
        heads = self.model.heads()
        chosen = [n for n, head in enumerate(heads) if scenery is None or head.scenery == scenery.strip().lower()]
        if not chosen:
            known = " or ".join(head.scenery for head in heads if head.scenery)
            remedy = (
                f"Give {option('scenery', known)}, or leave it out." if known else f"Leave out {option('scenery')}."
            )
            raise ScitoolError(f"{self._weights.path.name} has no head for {scenery!r} scenes. {remedy}")
        return chosen

    def _encoded(self, views: Iterable[View]) -> Iterator[tuple[View, list[Tensor]]]:
        is_half = self.precision == "bfloat16"
        for _, alike in groupby(views, lambda view: view.rgb.shape):
            while batch := list(islice(alike, self.batch_size)):
                images = torch.from_numpy(np.stack([view.rgb for view in batch])).to(self._device)
                with torch.inference_mode(), torch.autocast(self._device.type, torch.bfloat16, is_half):
                    maps = [each.float() for each in self.model.encode(images)]
                for number, view in enumerate(batch):
                    yield view, [each[number : number + 1] for each in maps]
