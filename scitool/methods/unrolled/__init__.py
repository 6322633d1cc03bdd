"""The learned default: choosing and loading its weights. `network.py` says how it works."""

from dataclasses import replace
from functools import partial

from scitool.camera.capture import Camera
from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.methods.learned.network import VideoNetwork
from scitool.methods.learned.settings import LearnedSettings, check_colour
from scitool.methods.method import MethodOptions
from scitool.methods.unrolled import with_kernels
from scitool.methods.unrolled.format_1 import Format1Network
from scitool.methods.unrolled.layers import Architecture
from scitool.methods.unrolled.network import UnrolledNetwork
from scitool.weights import checkpoint, download
from scitool.weights.checkpoint import Checkpoint


def shipped_name(colour: bool) -> str:
    """Return the name of the default's weights for gray or Bayer captures."""
    return "unrolled-bayer" if colour else "unrolled-gray"


def choose(options: MethodOptions, camera: Camera) -> LearnedSettings:
    """Return the default method's settings, once its weights are known to suit the camera."""
    if named := download.named_by(options.weights):
        raise ScitoolError(f"{options.weights} holds weights for {named.network}. Leave out {option('method')}.")
    # The fast weights are gray, and solve a Bayer capture one colour plane at a time.
    is_fast = options.effort == "fast" and not options.weights
    name = "unrolled-fast" if is_fast else shipped_name(bool(camera.bayer))
    weights = checkpoint.load(options.weights or checkpoint.shipped(name))
    stored = architecture_of(weights)
    check_colour(weights, camera, takes_gray=not stored.colour, takes_bayer=stored.colour or is_fast)
    allows_int8 = options.precision == "auto"
    return LearnedSettings(
        weights=weights,
        load=load_in_int8 if allows_int8 else load_for_solving,
        options=options,
        can_join=stored.joint,
        uses_int8=partial(with_kernels.suits_int8, stored) if allows_int8 else None,
    )


def architecture_of(weights: Checkpoint) -> Architecture:
    """Read the sizes from the tensors, so that a damaged file cannot ask for a huge network."""
    weights.check_network(UnrolledNetwork.name)
    width = weights.shape_of("context.bias", 1)[0]
    weights.expect("stages.0.blocks.0.time.weight", (width, width, 3, 1))
    return Architecture(
        colour="colour.read.weight" in weights.tensors,
        stages=weights.count_of("stages."),
        width=width,
        follows_motion=bool(weights.config.get("follows_motion")),
        linked=bool(weights.config.get("linked")),
        light=bool(weights.config.get("light")),
        joint=bool(weights.config.get("joint")),
        corrects_tracks=any(name.startswith("correctors.") for name in weights.tensors),
    )


def load_network(weights: Checkpoint, add_colour: bool = False, upgrade: bool = False) -> VideoNetwork:
    """Return the plain network that a checkpoint holds.

    For training, `add_colour` gives gray weights a colour head, and `upgrade` gives older ones the parts they lack.
    """
    stored = architecture_of(weights)
    wanted = replace(stored, colour=stored.colour or add_colour)
    if upgrade and not stored.follows_motion:
        raise ScitoolError(
            f"{weights.path} holds a network that does not track motion, so it cannot be upgraded. Use other weights."
        )
    wanted = replace(wanted, linked=True, joint=True, corrects_tracks=True) if upgrade else wanted
    network = UnrolledNetwork(wanted) if wanted.linked else Format1Network(wanted)
    parts = {"colour.": stored.colour, "solves.": stored.linked, "fits.": stored.joint, "boundaries.": stored.joint}
    parts["correctors."] = stored.corrects_tracks
    weights.load_into(network, optional_prefixes=tuple(name for name, is_stored in parts.items() if not is_stored))
    return network


def load_for_solving(weights: Checkpoint, device: str) -> VideoNetwork:
    """Return a checkpoint's network with the fastest code that the device can run in floating point."""
    network = load_network(weights)
    with_kernels.for_solving(network, device)
    return network


def load_in_int8(weights: Checkpoint, device: str) -> VideoNetwork:
    """Return a checkpoint's network with its large layers in 8-bit integers, where the device can run those."""
    network = load_network(weights)
    with_kernels.for_solving(network, device, in_int8=True)
    return network
