"""Training SideRT."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.analysis.depth_metrics import depth_metrics
from scitool.core.arrays import Floats
from scitool.depth.pictures import resized
from scitool.depth.sidert import SideRT
from scitool.training.depth.pairs import Pair, draw_view

_SCALE_WEIGHTS = (0.1, 0.1, 0.2, 0.2, 0.2, 1.0)
_RELATIVE_WEIGHT = 2.0
_CACHE_BYTES = 10 * 2**30
_DROPPED_CHANNELS = 0.2
_WIDE_ASPECT, _USUAL_SIZE = 2, (3, 4)
_VIEWS_PER_NARROW = 4  # Of wide pictures, one view in this many has the usual shape.


def _errors(log_depth: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """Return the error in log depth, 0 where the truth is unknown, and a map of where it is known.

    A coarse pixel's truth is the mean of its known fine ones.
    """
    known = (truth > 0).float()
    share, total = (
        functional.adaptive_avg_pool2d(each, (log_depth.shape[1], log_depth.shape[2]))
        for each in (known, known * truth.clamp(min=1e-6).log())
    )
    valid = share > 0
    return (log_depth - total / share.clamp(min=1e-9)) * valid, valid


def scale_invariant_loss(log_depth: Tensor, truth: Tensor) -> Tensor:
    """Return the paper's loss, sqrt(mean(d^2) - 0.85 mean(d)^2), where d is the error in log depth."""
    d, valid = _errors(log_depth, truth)
    count = valid.sum().clamp(min=1)
    return (d.square().sum() / count - 0.85 * (d.sum() / count) ** 2 + 1e-8).sqrt()


def relative_loss(log_depth: Tensor, truth: Tensor) -> Tensor:
    """Return the mean of the pictures' AbsRel. It weighs each picture alike, however sparse its truth is."""
    d, valid = _errors(log_depth, truth)
    return (d.clamp(max=1).expm1().abs().sum((1, 2)) / valid.sum((1, 2)).clamp(min=1)).mean()


@dataclass(frozen=True)
class _Batch:
    """A batch holds pictures and their truth or, for a frozen encoder, only which view of which picture each is."""

    numbers: list[int]
    views: list[int] | None
    crop: tuple[int, int]
    pictures: Tensor | None
    truth: Tensor | None
    kept_channels: list[Tensor]


@dataclass(frozen=True, kw_only=True)
class _Batches:
    """This draws random batches. It is sent to worker processes."""

    pairs: list[Pair]
    size: int
    whole: tuple[int, int]
    crop: tuple[int, int]
    narrow_crop: tuple[int, int] | None
    fixed_views: int | None
    dropout_widths: Sequence[int]

    def __call__(self, rng: np.random.Generator, shape_rng: np.random.Generator) -> _Batch:
        chosen, count = rng.integers(len(self.pairs), size=self.size).tolist(), self.fixed_views or _VIEWS_PER_NARROW
        crop = self.crop_of(int(shape_rng.integers(count)))
        views = rng.choice([view for view in range(count) if self.crop_of(view) == crop], self.size).tolist()
        dropout = [_dropout(self.size, width, rng) for width in self.dropout_widths]
        if self.fixed_views:
            return _Batch(chosen, views, crop, None, None, dropout)
        drawn = [self.view(index, view, rng) for index, view in zip(chosen, views, strict=True)]
        pictures, truth = (torch.from_numpy(np.stack(column)) for column in zip(*drawn, strict=True))
        return _Batch(chosen, None, crop, pictures, truth, dropout)

    def crop_of(self, view: int) -> tuple[int, int]:
        return self.narrow_crop if self.narrow_crop and (view + 1) % _VIEWS_PER_NARROW == 0 else self.crop

    def view(self, index: int, view: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        return draw_view(self.pairs[index], self.whole, self.crop_of(view), view % 2 == 1, rng)


class DepthTask:
    """The task gives the training loop SideRT's batches, loss and validation score.

    With a frozen encoder, each picture has a fixed number of `views`, whose features are computed once.
    """

    network = SideRT.name
    score_name = "validation (1 - AbsRel)"
    suits_cuda_graphs = False

    def __init__(
        self,
        model: SideRT,
        pairs: list[Pair],
        held_out: list[Pair],
        *,
        batch_size: int,
        views: int,
        crop: tuple[int, int] | None,
        epochs: int | None,
        seed: int,
        keeps_encoder: bool = False,
        as_in_paper: bool = False,
    ) -> None:
        self.model, self._pairs, self._held_out = model, pairs, held_out
        self.data_summary = f"{len(pairs)} pairs, with {len(held_out)} more for validation"
        self._batch_size, self._views, self._epochs, self._seed = batch_size, views, epochs, seed
        self._whole = model.input_size(pairs[0].picture().values.shape)
        rows, columns = (
            min(side, limit) // model.side_multiple * model.side_multiple
            for side, limit in zip(self._whole, crop or self._whole, strict=True)
        )
        self._crop, self._as_in_paper = (rows, columns), as_in_paper
        self._cache: dict[tuple[int, int], list[Tensor]] = {}
        self._cached_bytes = 0
        self._is_frozen = keeps_encoder or not (model.setup.encoder_trained or model.setup.rank)
        if keeps_encoder:
            model.updates.requires_grad_(False)
        elif model.setup.encoder_trained:
            self._unfreeze_what_is_used()
        self.draw = _Batches(
            pairs=pairs,
            size=batch_size,
            whole=self._whole,
            crop=self._crop,
            narrow_crop=model.input_size(_USUAL_SIZE) if not crop and columns > _WIDE_ASPECT * rows else None,
            fixed_views=views if self._is_frozen else None,
            dropout_widths=() if model.setup.encoder_trained and not keeps_encoder else model.channels,
        )

    def config(self) -> dict[str, Any]:
        """Return the settings that rebuild the network from a checkpoint."""
        return asdict(self.model.setup)

    def recipe(self) -> dict[str, Any]:
        """Return what identifies the data, which must be the same for a run to resume."""
        names = hashlib.sha256(repr([pair.picture_path.name for pair in self._pairs]).encode()).hexdigest()[:16]
        return {"pairs": names, "validation pairs": len(self._held_out), "views": self._views, "crop": list(self._crop)}

    def usual_steps(self, processes: int) -> int | None:
        """Return the number of steps that the preset's epochs take, or None without a preset."""
        return self._epochs and max(1, self._epochs * len(self._pairs) // (self._batch_size * processes))

    def loss(self, model: nn.Module, batch: _Batch, device: torch.device) -> Tensor:
        """Return a batch's loss over all scales, and note its pictures in the memory bank."""
        source: Tensor | list[Tensor]
        if batch.views:
            examples = [
                self._encoded(index, view, device) for index, view in zip(batch.numbers, batch.views, strict=True)
            ]
            *source, truth = (torch.cat(column).to(device) for column in zip(*examples, strict=True))
        else:
            assert batch.pictures is not None and batch.truth is not None
            source, truth = batch.pictures.to(device), batch.truth.to(device)
        dtype = torch.bfloat16 if torch.is_autocast_enabled(device.type) else torch.float32
        # Beside a frozen encoder's cached features, the last refinement at full size would be a third of a step.
        size = tuple(side // 2 for side in batch.crop) if self._is_frozen else batch.crop
        scales = model(source, size, [each.to(device, dtype) for each in batch.kept_channels])
        self.model.memory.store(batch.numbers, self.model.last_summaries)
        terms = [
            weight * scale_invariant_loss(each, truth) for weight, each in zip(_SCALE_WEIGHTS, scales, strict=True)
        ]
        if not self._as_in_paper:
            terms.append(_RELATIVE_WEIGHT * relative_loss(scales[-1], truth))
        return torch.stack(terms).sum()

    def validate(self, device: torch.device) -> float:
        """Return one minus the mean AbsRel of the validation pairs."""
        errors = []
        for index, pair in enumerate(self._held_out):
            *maps, truth = self._encoded(index, -1, device)
            log_depth = self.model([each.to(device).float() for each in maps], self._whole)[-1]
            metres = resized(log_depth[0].exp().cpu().numpy(), truth.shape[1:])
            metrics = depth_metrics(metres, truth[0].numpy(), pair.protocol)
            errors += [metrics["abs_rel"]] if metrics else []
        return 1 - float(np.mean(errors))

    def _encoded(self, index: int, view: int, device: torch.device) -> list[Tensor]:
        """Return a view's feature maps and then its truth. View -1 is a validation picture, unchanged."""
        if found := self._cache.get((index, view)):
            return found
        if view < 0:
            picture, depth = self._held_out[index].picture().rgb(self._whole), self._held_out[index].depth()
        else:
            rng = np.random.default_rng([index, view, self._seed])
            picture, depth = self.draw.view(index, view, rng)
        with torch.no_grad():
            maps = self.model.encode(torch.from_numpy(picture)[None].to(device))
        found = [each.to("cpu", torch.bfloat16).contiguous() for each in maps] + [torch.from_numpy(depth)[None]]
        if self._cached_bytes < _CACHE_BYTES and self._is_frozen:
            self._cache[index, view] = found
            self._cached_bytes += sum(each.nbytes for each in found)
        return found

    def _unfreeze_what_is_used(self) -> None:
        """DistributedDataParallel refuses a parameter that gets no gradient."""
        encoder = self.model.encoder.requires_grad_(True)
        side = self.model.side_multiple
        torch.stack([each.sum() for each in self.model.encode(torch.zeros(1, 2 * side, 2 * side, 3))]).sum().backward()
        for parameter in encoder.parameters():
            parameter.requires_grad_(parameter.grad is not None)


def _dropout(pictures: int, channels: int, rng: np.random.Generator) -> Tensor:
    """Drop whole channels of a picture, so that the decoder cannot get the scale from a few that identify the room."""
    kept = (rng.random((pictures, 1, 1, channels)) > _DROPPED_CHANNELS) / (1 - _DROPPED_CHANNELS)
    return torch.from_numpy(kept)
