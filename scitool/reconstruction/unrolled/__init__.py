"""The learned default."""

from dataclasses import replace

from scitool.camera.capture import Camera
from scitool.reconstruction.learned.network import VideoNetwork
from scitool.reconstruction.learned.settings import LearnedSettings, check_colour
from scitool.reconstruction.method import MethodOptions
from scitool.reconstruction.unrolled import on_cpu
from scitool.reconstruction.unrolled.first_network import FirstUnrolledNetwork
from scitool.reconstruction.unrolled.layers import Architecture
from scitool.weights import checkpoint
from scitool.weights.checkpoint import Checkpoint


def shipped_name(colour: bool) -> str:
    return "unrolled-bayer" if colour else "unrolled-gray"


def choose(options: MethodOptions, camera: Camera) -> LearnedSettings:
    weights = checkpoint.load(options.weights or checkpoint.shipped(shipped_name(bool(camera.bayer))))
    colour = architecture_of(weights).colour
    check_colour(weights, camera, takes_gray=not colour, takes_bayer=colour)
    return LearnedSettings(weights, load_for_solving, options.device)


def architecture_of(weights: Checkpoint) -> Architecture:
    """Sizes come from the tensors, so a damaged file cannot ask for a huge network."""
    weights.check_network(FirstUnrolledNetwork.name)
    width = weights.shape_of("context.bias", 1)[0]
    weights.expect("stages.0.blocks.0.time.weight", (width, width, 3, 1))
    return Architecture(
        colour="colour.read.weight" in weights.tensors,
        stages=weights.count_of("stages."),
        width=width,
        follows_motion=bool(weights.config.get("follows_motion")),
    )


def new_network(colour: bool) -> VideoNetwork:
    return FirstUnrolledNetwork(Architecture(colour=colour))


def load_network(weights: Checkpoint, add_colour: bool = False) -> VideoNetwork:
    """`add_colour` gives gray weights a new colour head, for training."""
    stored = architecture_of(weights)
    network = FirstUnrolledNetwork(replace(stored, colour=stored.colour or add_colour))
    weights.load_into(network, optional_prefixes=() if stored.colour else ("colour.",))
    return network


def load_for_solving(weights: Checkpoint, is_cpu: bool) -> VideoNetwork:
    network = load_network(weights)
    if is_cpu:
        on_cpu.use_strips(network)
    return network
