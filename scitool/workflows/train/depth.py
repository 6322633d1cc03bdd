"""Training SideRT."""

import math
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

from scitool.analysis.depth_metrics import PROTOCOLS
from scitool.core.errors import ScitoolError
from scitool.depth import encoders
from scitool.depth.low_rank import adapt
from scitool.depth.memory_bank import MemoryBank
from scitool.depth.sidert import MAX_PIXELS, Setup, SideRT, load_sidert, signature
from scitool.training.depth.pairs import split_pairs
from scitool.training.depth.task import DepthTask
from scitool.weights.checkpoint import Checkpoint
from scitool.workflows.train.run import Outcome, Run

_FROZEN_RATE, _FINE_TUNING_RATE, _PAPER_RATE = 1e-3, 2e-4, 1e-4
_PAPER_EPOCHS = 160
_RANK = 16
_PAPER_CROPS = {"nyu": (416, 512), "kitti": (352, 704)}
_PIXELS = {"dinov2": 280 * 378, "swin": 224 * 298}
_SWIN_SIDE = 224  # One window of its last stage.


@dataclass(frozen=True, kw_only=True)
class DepthTraining:
    """The pairs, and what a user said about the network."""

    pairs: Path
    validation: Path | None
    protocol: str
    encoder: str | None  # A published one's name, or a folder.
    train_encoder: bool
    adapt_encoder: bool
    as_in_paper: bool
    focal_px: float | None
    input_width: int | None
    views: int
    batch_size: int
    scenery: str | None = None  # The head to train, beside the start's others.

    def run(self, run: Run) -> Outcome | None:
        if self.encoder and not (self._published or Path(self.encoder).is_dir()):
            raise ScitoolError(
                f"{self.encoder} is neither a folder nor one of {', '.join(encoders.ENCODERS)}. Check the name."
            )
        start = run.start(None)
        if start and self._keeps_other_heads(start) and (self._trains_all or self.adapt_encoder or self.input_width):
            raise ScitoolError(
                "--scenery keeps the other heads, which need the encoder and its input as they are. "
                "Leave it out, or leave out --train-encoder, --adapt-encoder, --preset and --input-width."
            )
        rate = _PAPER_RATE if self._trains_all else _FINE_TUNING_RATE if start else _FROZEN_RATE
        return run.carry_out(lambda _: self._task(run, start), start, rate, "adam" if self._trains_all else "muon")

    def _keeps_other_heads(self, start: Checkpoint) -> bool:
        heads = start.config, *start.config.get("others", ())
        return bool(self.scenery) and any(head.get("scenery", "") not in ("", self.scenery) for head in heads)

    @property
    def _trains_all(self) -> bool:
        return self.train_encoder or self.as_in_paper

    @property
    def _published(self) -> encoders.Published | None:
        return encoders.ENCODERS.get((self.encoder or ("swin-t" if self.as_in_paper else "dinov2")).lower())

    def _encoder_folder(self) -> Path:
        return encoders.fetch(self._published) if self._published else Path(str(self.encoder))

    def _task(self, run: Run, start: Checkpoint | None) -> DepthTask:
        rules = PROTOCOLS[self.protocol]
        pairs, held_out = split_pairs(self.pairs, self.validation, rules)
        height, width = pairs[0].picture().values.shape[:2]
        model = self._stored_model(start) if start else self._new_model(height * width)
        if not run.resume:
            self._arrange_heads(model, is_new=not start)
        if self.input_width and not run.resume:
            pixels = min(self.input_width**2 * height // width, MAX_PIXELS)
            model.setup = replace(model.setup, pixels=pixels, least_side=0)
        elif not run.resume and model.encoder.config.model_type == "swin" and min(height, width) >= _SWIN_SIDE:
            model.setup = replace(model.setup, least_side=_SWIN_SIDE)
        if self.adapt_encoder and not model.setup.rank:
            model.setup, model.updates = replace(model.setup, rank=_RANK), adapt(model.encoder, _RANK)
        if not run.resume:
            scale = math.sqrt(math.prod(model.input_size((height, width))) / (height * width))
            focal_px = (self.focal_px or rules.focal_per_width * width) * scale
            model.setup = replace(model.setup, focal_px=focal_px, max_depth=rules.max_depth)
        return DepthTask(
            model,
            pairs,
            held_out,
            batch_size=self.batch_size,
            views=self.views,
            crop=_PAPER_CROPS[self.protocol] if self.as_in_paper else None,
            epochs=_PAPER_EPOCHS if self.as_in_paper else None,
            seed=run.seed,
            keeps_encoder=bool(self.scenery) and not (self._trains_all or self.adapt_encoder),
            as_in_paper=self.as_in_paper,
        )

    def _arrange_heads(self, model: SideRT, is_new: bool) -> None:
        """Without a scenery, one head is left: the one whose range is nearest to the protocol's."""
        heads, reach = model.heads(), PROTOCOLS[self.protocol].max_depth
        nearest = min(heads, key=lambda head: (head.scenery != self.scenery, abs(head.max_depth - reach)))
        others = [head for head in heads if self.scenery and head.scenery not in ("", self.scenery)]
        decoder = deepcopy(nearest.decoder)
        if not is_new:
            decoder.scale_depths(reach / nearest.max_depth)
        is_same = nearest.scenery == self.scenery or not self.scenery
        memory = nearest.memory if is_same else MemoryBank(model.channels[-1])
        model.rearrange(replace(nearest, scenery=self.scenery or "", decoder=decoder, memory=memory), others)

    def _stored_model(self, start: Checkpoint) -> SideRT:
        model = load_sidert(start, self._encoder_folder() if self.encoder else None)
        if self._trains_all and not model.setup.encoder_trained:
            model.setup, model.trained_encoder = replace(model.setup, encoder_trained=True), model.encoder
        return model

    def _new_model(self, picture_pixels: int) -> SideRT:
        folder, published = self._encoder_folder(), self._published
        backbone = encoders.load_encoder(folder)
        pixels = picture_pixels if self.as_in_paper else min(_PIXELS[backbone.config.model_type], picture_pixels)
        # A downloaded encoder's folder is named by its commit.
        repository, revision = (published.repository, folder.name) if published else (None, None)
        max_depth = PROTOCOLS[self.protocol].max_depth
        return SideRT(
            backbone, Setup(repository, revision, signature(backbone), self._trains_all, pixels, 1.0, max_depth)
        )
