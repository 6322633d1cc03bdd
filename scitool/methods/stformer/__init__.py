"""STFormer, with the shipped weights, a user's own, or a file that the authors published."""

from collections.abc import Mapping
from statistics import mode
from typing import Any

import numpy as np

from scitool.camera.capture import Camera
from scitool.core.errors import ScitoolError, warn
from scitool.core.wording import option
from scitool.kernels.layout import HEADS
from scitool.methods import unrolled
from scitool.methods.learned.settings import LearnedSettings, check_colour, use_shipped
from scitool.methods.method import MethodOptions
from scitool.methods.stformer import with_kernels
from scitool.methods.stformer.network import INPUT_CHANNELS, Architecture, STFormer
from scitool.methods.stformer.refiner import STARTS, Refiner
from scitool.methods.unrolled.network import UnrolledNetwork
from scitool.weights import checkpoint, download
from scitool.weights.checkpoint import Checkpoint

SHIPPED = "stformer-s"
_START_CONFIG = {"follows_motion": True, "linked": True, "joint": True}
_GRAY_LEVEL = _GRAY_SHARE = 0.05  # A mask is gray when this share of it lies this far from both closed and open.


def choose(options: MethodOptions, camera: Camera) -> LearnedSettings:
    """Return STFormer's settings, once its weights are known to suit the camera."""
    named = download.named_by(options.weights)
    if named and (camera.bayer or camera.masks.frames != named.frames):
        raise ScitoolError(
            f"{options.weights} takes only gray snapshots of {named.frames} frames, and this capture has "
            f"{'Bayer' if camera.bayer else 'gray'} ones of {camera.masks.frames}. Give {option('method', 'stformer')} "
            f"in place of {option('weights')}: the shipped weights take any."
        )
    weights = checkpoint.load(options.weights or checkpoint.shipped(SHIPPED))
    stored = architecture_of(weights)
    as_published = stored.input == "paper"
    check_colour(weights, camera, takes_gray=not stored.colour, takes_bayer=stored.colour or not as_published)
    if as_published and stored.frames != camera.masks.frames:
        raise ScitoolError(
            f"{weights.path} is tied to {stored.frames} frames per snapshot, and this capture has "
            f"{camera.masks.frames}. Use weights for that count, or {use_shipped(weights)} any."
        )
    if as_published and not weights.training:
        pattern = camera.masks.patterns[0]
        if np.mean(np.minimum(pattern, pattern.max() - pattern) > _GRAY_LEVEL) > _GRAY_SHARE:
            warn(
                "The mask is gray, and published STFormer weights were trained on binary ones. "
                f"If the frames are poor, {use_shipped(weights)} both."
            )
    return LearnedSettings(
        weights=weights,
        load=load_for_solving,
        options=options,
        expects_full_scale=as_published and not weights.training,
        can_join=stored.input == "unrolled",
    )


def load_network(weights: Checkpoint) -> STFormer:
    """Return the plain network that a checkpoint holds."""
    architecture = architecture_of(weights)
    if architecture.input == "unrolled":
        starts = {name: weights.part(f"starts.{name}.", UnrolledNetwork.name, _START_CONFIG) for name in STARTS}
        network: STFormer = new_refiner(architecture, starts)
    else:
        network = STFormer(architecture)
    weights.load_into(network)
    return network


def new_refiner(architecture: Architecture, starts: Mapping[str, Checkpoint]) -> Refiner:
    """Return an untrained STFormer over these weights of the default network, one for each of `STARTS`."""
    networks: dict[str, Any] = {name: unrolled.load_network(weights) for name, weights in starts.items()}
    return Refiner(architecture, networks)


def load_for_solving(weights: Checkpoint, device: str) -> STFormer:
    """Return a checkpoint's network with the fastest code that the device can run."""
    network = load_network(weights)
    with_kernels.for_solving(network, device)
    return network


def architecture_of(weights: Checkpoint) -> Architecture:
    """Read the sizes from the tensors, so a published file needs no config and a damaged one cannot ask for much."""
    weights.check_network(STFormer.name)
    width = weights.shape_of("token_gen.0.bias", 1)[0]
    weights.expect("token_gen.8.weight", (4 * width, 4 * width, 1, 1, 1))
    if width % 2 or not width:
        raise ScitoolError(
            f"{weights.path}: token_gen.0.bias gives a width of {width}, which four attention heads cannot share. "
            "Use a checkpoint of size S, B or L."
        )
    # Every block has this table, so one that is misshapen is named, and not taken for another frame count.
    layers = max(weights.count_of("layers."), 1)
    tables = [f"layers.{n // 2}.blocks.{n % 2}.time_attn.relative_position_bias_table" for n in range(2 * layers)]
    lengths = [weights.shape_of(name, 2)[0] for name in tables]
    frames = (mode([length for length in lengths if length % 2] or lengths) + 1) // 2
    for name in tables:
        weights.expect(name, (2 * frames - 1, HEADS))
    expects = weights.config.get("input", "paper")
    colour = weights.shape_of("conv2.6.weight", 5)[0] == 3 and expects != "unrolled"
    if expects not in INPUT_CHANNELS:
        raise ScitoolError(f"{weights.path} expects an input that this scitool lacks, {expects!r}. Upgrade scitool.")
    return Architecture(
        width=width,
        layers=layers,
        frames=frames,
        colour=colour,
        input=expects,
        self_scaling=bool(weights.config.get("self_scaling")),
    )
