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
from scitool.depth import features
from scitool.depth.decoder import Decoder
from scitool.depth.encoders import Published, fetch, load_encoder
from scitool.depth.low_rank import adapt
from scitool.depth.memory_bank import MemoryBank
from scitool.io.formats.stored import reading
from scitool.weights import checkpoint
from scitool.weights.checkpoint import Checkpoint

SHIPPED = ("sidert-dinov2", "sidert-dinov2-base", "sidert-swin-t")
_WIDTHS = {"dinov2": (96, 128, 160, 192), "swin": (48, 64, 112, 160)}
_IMAGENET_MEAN, _IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MAX_PIXELS, _MAX_RANK, _MAX_OTHER_HEADS = 2**22, 256, 8


@dataclass(frozen=True)
class Setup:
    """These settings rebuild a stored network. `focal_px`, `max_depth` and `scenery` are the first head's."""

    repository: str | None  # None for an encoder that came from a folder.
    revision: str | None
    encoder_signature: float  # See `signature`.
    encoder_trained: bool  # Then the checkpoint holds the encoder too.
    pixels: int  # Images are scaled to about this area.
    focal_px: float  # The training camera's focal length at that scale.
    max_depth: float
    rank: int = 0  # Of the encoder's low-rank updates.
    scenery: str = ""  # Such as indoor.
    others: Sequence[dict[str, Any]] = ()  # The scenery, focal_px and max_depth of each further head.
    least_side: int = 0  # A wide picture is scaled to this height, but to at most twice the size that `pixels` gives.


@dataclass(frozen=True)
class Head:
    """A head is a decoder for one kind of scene, with the camera that its metres belong to."""

    scenery: str
    focal_px: float
    max_depth: float
    decoder: Decoder
    memory: MemoryBank


def signature(encoder: nn.Module) -> float:
    """Return the sum of an encoder's absolute weights, which tells it from another one of the same shape."""
    return math.fsum(float(each.detach().abs().sum()) for each in encoder.parameters())


class SideRT(nn.Module):
    """The network is one pretrained encoder, and a head for each kind of scene."""

    name = "sidert"

    def __init__(self, encoder: Any, setup: Setup) -> None:
        super().__init__()
        self.setup = setup
        self.channels = features.channel_counts(encoder)
        self.updates = adapt(encoder, setup.rank)
        self.decoder = Decoder(self.channels, _WIDTHS[encoder.config.model_type])
        self.memory = MemoryBank(self.channels[-1])
        self.others = nn.ModuleList(
            nn.ModuleList([deepcopy(self.decoder), MemoryBank(self.channels[-1])]) for _ in setup.others
        ).requires_grad_(False)
        self.side_multiple = encoder.config.patch_size * (8 if encoder.config.model_type == "swin" else 1)
        # A frozen encoder is kept out of the module's state, and so out of its checkpoints.
        self.trained_encoder = encoder if setup.encoder_trained else None
        self._encoders = [encoder]

    @property
    def encoder(self) -> Any:
        """This is the pretrained encoder, whether or not it is trained further."""
        return self._encoders[0]

    def heads(self) -> list[Head]:
        """Return all heads. Training changes only the first."""
        setup, others = self.setup, cast(Any, self.others)
        first = Head(setup.scenery, setup.focal_px, setup.max_depth, self.decoder, self.memory)
        return [
            first,
            *(Head(**about, decoder=pair[0], memory=pair[1]) for about, pair in zip(setup.others, others, strict=True)),
        ]

    def rearrange(self, first: Head, others: list[Head]) -> None:
        """Replace the heads, putting the one that is to be trained first."""
        self.decoder, self.memory = first.decoder.requires_grad_(True), first.memory
        pairs = (nn.ModuleList([each.decoder, each.memory]) for each in others)
        self.others = nn.ModuleList(pairs).requires_grad_(False)
        self.setup = replace(
            self.setup,
            scenery=first.scenery,
            focal_px=first.focal_px,
            max_depth=first.max_depth,
            others=[
                {"scenery": each.scenery, "focal_px": each.focal_px, "max_depth": each.max_depth} for each in others
            ],
        )

    def input_size(self, size: tuple[int, ...]) -> tuple[int, int]:
        """Return the rows and columns to which a picture of this size is scaled for the encoder."""
        by_area = math.sqrt(self.setup.pixels / (size[0] * size[1]))
        scale = min(max(by_area, self.setup.least_side / min(size[:2])), 2 * by_area) / self.side_multiple
        longest = self.setup.pixels // self.side_multiple**2
        rows, columns = (max(1, min(round(side * scale), longest)) * self.side_multiple for side in size[:2])
        return rows, columns

    def encode(self, images: Tensor) -> list[Tensor]:
        """Return the decoder's input for RGB pictures of (N, H, W, 3) with values from 0 to 1."""
        pixels = (images - images.new_tensor(_IMAGENET_MEAN)) / images.new_tensor(_IMAGENET_SPREAD)
        if self.encoder.device != images.device:
            self.encoder.to(images.device)
        return features.feature_maps(self.encoder, pixels.permute(0, 3, 1, 2))

    def forward(
        self, source: Tensor | list[Tensor], size: tuple[int, int], gains: Sequence[Tensor] = ()
    ) -> list[Tensor]:
        """Return the first head's log depth at each scale, from pictures or from their feature maps.

        Training multiplies each map's channels by `gains`, for dropout.
        """
        maps = self.encode(source) if isinstance(source, torch.Tensor) else source
        self.last_summaries = maps[-1].detach()  # For the trainer, which fills the memory bank.
        return self.decoder([each * gain for each, gain in zip(maps, gains, strict=True)] if gains else maps, size)


def locate(weights: str) -> Path:
    """Return the file of shipped weights with this name, or else the file at this path."""
    if weights.lower() in SHIPPED:
        return checkpoint.shipped(weights.lower())
    if not Path(weights).exists():
        raise ScitoolError(f"{weights} is neither a weights file nor one of {', '.join(SHIPPED)}. Check the name.")
    return Path(weights)


def load_sidert(weights: Checkpoint, encoder_folder: Path | None) -> SideRT:
    """Build the network from a checkpoint. Its encoder comes from `encoder_folder`, or else is downloaded."""
    weights.check_network(SideRT.name)
    with reading(weights.path):
        setup = Setup(**{key: value for key, value in weights.config.items() if key != "remembers"})  # No longer used.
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
    weights.load_into(model, optional_prefixes=("memory.",))  # The first release's checkpoints have no memory bank.
    return model
