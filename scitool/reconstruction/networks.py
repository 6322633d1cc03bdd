"""Building the video network that a checkpoint belongs to."""

from dataclasses import replace
from statistics import mode

from scitool.errors import ScitoolError
from scitool.reconstruction import stformer_network, unrolled_network
from scitool.reconstruction.stformer_attention import HEADS
from scitool.reconstruction.stformer_network import STFormer
from scitool.reconstruction.unrolled_network import UnrolledNetwork
from scitool.weights.checkpoint import Checkpoint

VideoNetwork = UnrolledNetwork | STFormer


def architecture_of(weights: Checkpoint) -> unrolled_network.Architecture | stformer_network.Architecture:
    """Sizes come from the tensors, so a damaged file cannot ask for a huge network."""
    weights.check_network(UnrolledNetwork.name, STFormer.name)
    if weights.network == STFormer.name:
        return _stformer_architecture(weights)
    width, stages = weights.shape_of("context.bias", 1)[0], weights.count_of("stages.")
    weights.expect("stages.0.blocks.0.time.weight", (width, width, 3, 1))
    colour, follows_motion = "colour.read.weight" in weights.tensors, bool(weights.config.get("follows_motion"))
    return unrolled_network.Architecture(colour, stages, width, follows_motion)


def load_network(weights: Checkpoint, add_colour: bool = False) -> VideoNetwork:
    """`add_colour` gives gray unrolled weights a new colour head, for training."""
    made = architecture_of(weights)
    network: VideoNetwork
    if isinstance(made, stformer_network.Architecture):
        network = STFormer(made)
    else:
        network = UnrolledNetwork(replace(made, colour=made.colour or add_colour))
    weights.load_into(network, optional_prefix=None if made.colour else "colour.")
    return network


def _stformer_architecture(weights: Checkpoint) -> stformer_network.Architecture:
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
    colour = weights.shape_of("conv2.6.weight", 5)[0] == 3
    expects = weights.config.get("input", "paper")
    if expects not in stformer_network.INPUT_CHANNELS:
        raise ScitoolError(f"{weights.path} expects an input that this scitool lacks, {expects!r}. Upgrade scitool.")
    return stformer_network.Architecture(width, layers, frames, colour, expects)
