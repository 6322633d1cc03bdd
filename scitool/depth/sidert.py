"""SideRT: a pretrained encoder, the decoder, and the camera that their metres belong to."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.depth import taps
from scitool.depth.decoder import Decoder
from scitool.depth.encoders import Published, fetch, load_encoder
from scitool.depth.low_rank import adapt
from scitool.depth.memory import Memory
from scitool.io.formats.stored import reading
from scitool.weights import checkpoint
from scitool.weights.checkpoint import Checkpoint

SHIPPED = ("sidert-dinov2", "sidert-dinov2-base", "sidert-swin-t")
_WIDTHS = {"dinov2": (96, 128, 160, 192), "swin": (48, 64, 112, 160)}
_IMAGENET_MEAN, _IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MAX_PIXELS, _MAX_RANK, _MAX_OTHER_HEADS = 2**22, 256, 8


@dataclass(frozen=True)
class Setup:
    """A checkpoint's config. `focal_px`, `max_depth` and `scenery` are those of its first head."""

    repository: str | None  # None for an encoder that came from a folder.
    revision: str | None
    encoder_signature: float  # Tells the pretrained encoder from another of its shape.
    encoder_trained: bool  # Then the checkpoint holds the encoder too.
    pixels: int  # Images are scaled to about this area.
    focal_px: float  # The training camera's focal length at that scale.
    max_depth: float
    rank: int = 0  # Of the encoder's low-rank updates.
    remembers: bool = False  # Each head has a memory. Checkpoints of 0.1.0 have none.
    scenery: str = ""  # Such as indoor.
    others: Sequence[dict[str, Any]] = ()  # The scenery, focal_px and max_depth of each further head.
    least_side: int = 0  # A wide picture is scaled up to twice as large as `pixels` says, to be this tall.


@dataclass(frozen=True)
class Head:
    """A decoder for one kind of scene, and the camera that its metres belong to."""

    scenery: str
    focal_px: float
    max_depth: float
    decoder: Decoder
    memory: Memory | None


def signature(encoder: nn.Module) -> float:
    return math.fsum(float(each.detach().abs().sum()) for each in encoder.parameters())


class SideRT(nn.Module):
    name = "sidert"

    def __init__(self, encoder: Any, setup: Setup) -> None:
        super().__init__()
        self.setup = setup
        self.channels = taps.channels(encoder)
        self.updates = adapt(encoder, setup.rank)
        self.decoder = Decoder(self.channels, _WIDTHS[encoder.config.model_type])
        self.memory = Memory(self.channels[-1]) if setup.remembers else None
        self.others = nn.ModuleList(
            nn.ModuleList([deepcopy(self.decoder), Memory(self.channels[-1])]) for _ in setup.others
        ).requires_grad_(False)
        self.side_multiple = encoder.config.patch_size * (8 if encoder.config.model_type == "swin" else 1)
        # A frozen encoder is kept out of the module's state, and so out of its checkpoints.
        self.trained_encoder = encoder if setup.encoder_trained else None
        self._encoders = [encoder]

    @property
    def encoder(self) -> Any:
        return self._encoders[0]

    def heads(self) -> list[Head]:
        """Only the first is ever trained."""
        setup, others = self.setup, cast(Any, self.others)
        first = Head(setup.scenery, setup.focal_px, setup.max_depth, self.decoder, self.memory)
        return [
            first,
            *(Head(**about, decoder=pair[0], memory=pair[1]) for about, pair in zip(setup.others, others, strict=True)),
        ]

    def rearrange(self, first: Head, others: list[Head]) -> None:
        self.decoder, self.memory = first.decoder.requires_grad_(True), first.memory
        pairs = (nn.ModuleList([each.decoder, cast(Memory, each.memory)]) for each in others)
        self.others = nn.ModuleList(pairs).requires_grad_(False)
        self.setup = replace(
            self.setup,
            remembers=first.memory is not None,
            scenery=first.scenery,
            focal_px=first.focal_px,
            max_depth=first.max_depth,
            others=[
                {"scenery": each.scenery, "focal_px": each.focal_px, "max_depth": each.max_depth} for each in others
            ],
        )

    def input_size(self, size: tuple[int, ...]) -> tuple[int, int]:
        by_area = math.sqrt(self.setup.pixels / (size[0] * size[1]))
        scale = min(max(by_area, self.setup.least_side / min(size[:2])), 2 * by_area) / self.side_multiple
        longest = self.setup.pixels // self.side_multiple**2
        rows, columns = (max(1, min(round(side * scale), longest)) * self.side_multiple for side in size[:2])
        return rows, columns

    def encode(self, images: Tensor) -> list[Tensor]:
        """(N, H, W, 3) in 0..1 -> the decoder's input."""
        pixels = (images - images.new_tensor(_IMAGENET_MEAN)) / images.new_tensor(_IMAGENET_SPREAD)
        return taps.features(self.encoder.to(images.device), pixels.permute(0, 3, 1, 2))

    def forward(
        self, source: Tensor | list[Tensor], size: tuple[int, int], gains: Sequence[Tensor] = ()
    ) -> list[Tensor]:
        """Log depth at each scale, from images or from their feature maps. Training drops channels with `gains`."""
        maps = self.encode(source) if isinstance(source, torch.Tensor) else source
        self.last_summaries = maps[-1].detach()  # For the trainer, which keeps the memory.
        return self.decoder([each * gain for each, gain in zip(maps, gains, strict=True)] if gains else maps, size)


def locate(weights: str) -> Path:
    if weights.lower() in SHIPPED:
        return checkpoint.shipped(weights.lower())
    if not Path(weights).exists():
        raise ScitoolError(f"{weights} is neither a weights file nor one of {', '.join(SHIPPED)}. Check the name.")
    return Path(weights)


def load_sidert(weights: Checkpoint, encoder_folder: Path | None) -> SideRT:
    weights.check_network(SideRT.name)
    with reading(weights.path):
        setup = Setup(**weights.config)
        if not (
            0 < setup.pixels <= MAX_PIXELS
            and 0 <= setup.rank <= _MAX_RANK
            and len(setup.others) <= _MAX_OTHER_HEADS
            and all(each["focal_px"] > 0 and each["max_depth"] > 0 for each in (weights.config, *setup.others))
        ):
            raise ValueError("its settings are out of range")
    if not encoder_folder:
        if not (setup.repository and setup.revision):
            raise ScitoolError(
                f"{weights.path} was trained on an encoder from a local folder. Give it with {option('encoder')}."
            )
        encoder_folder = fetch(Published(setup.repository, setup.revision))
    encoder = load_encoder(encoder_folder)
    if not math.isclose(signature(encoder), setup.encoder_signature, rel_tol=1e-4):
        raise ScitoolError(
            f"{encoder_folder} is not the encoder that {weights.path.name} was trained on "
            f"({setup.repository or 'a local one'}). Give that one with {option('encoder')}, or change "
            f"{option('weights')}."
        )
    model = SideRT(encoder, setup)
    weights.load_into(model)
    return model
