"""The learned default."""

from dataclasses import replace

from scitool.camera.capture import Camera
from scitool.core.devices import has_triton
from scitool.core.errors import ScitoolError
from scitool.methods.learned.network import VideoNetwork
from scitool.methods.learned.settings import LearnedSettings, check_colour
from scitool.methods.method import MethodOptions
from scitool.methods.unrolled import in_int8, on_cpu
from scitool.methods.unrolled.first_network import FirstUnrolledNetwork
from scitool.methods.unrolled.layers import FIRST_MOTION_STAGE, Architecture
from scitool.methods.unrolled.network import UnrolledNetwork
from scitool.weights import checkpoint
from scitool.weights.checkpoint import Checkpoint


def shipped_name(colour: bool) -> str:
    return "unrolled-bayer" if colour else "unrolled-gray"


def choose(options: MethodOptions, camera: Camera) -> LearnedSettings:
    is_fast = options.effort == "fast" and not options.weights  # Those gray weights take Bayer plane by plane.
    name = "unrolled-fast" if is_fast else shipped_name(bool(camera.bayer))
    weights = checkpoint.load(options.weights or checkpoint.shipped(name))
    stored = architecture_of(weights)
    check_colour(weights, camera, takes_gray=not stored.colour, takes_bayer=stored.colour or is_fast)
    uses_int8 = options.precision == "auto" and in_int8.suits(stored)
    return LearnedSettings(
        weights=weights,
        load=load_in_int8 if uses_int8 else load_for_solving,
        options=options,
        cpu_precision="int8" if uses_int8 else "float32",
        skips_blank=stored.linked and not stored.colour and options.effort != "best",
    )


def architecture_of(weights: Checkpoint) -> Architecture:
    """Sizes come from the tensors, so a damaged file cannot ask for a huge network."""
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
    )


def new_network(colour: bool, stages: int | None = None, light: bool = False) -> VideoNetwork:
    return UnrolledNetwork(Architecture(colour=colour, stages=stages or Architecture.stages, linked=True, light=light))


def load_network(weights: Checkpoint, add_colour: bool = False, add_links: bool = False) -> VideoNetwork:
    """For training, `add_colour` gives gray weights a new colour head, and `add_links` gives those of 0.1.0 solves."""
    stored = architecture_of(weights)
    wanted = replace(stored, colour=stored.colour or add_colour, linked=stored.linked or add_links)
    if wanted.linked and not wanted.follows_motion:
        raise ScitoolError(
            f"{weights.path} does not follow the flow, so it cannot take today's layout. Use other weights."
        )
    network = UnrolledNetwork(wanted) if wanted.linked else FirstUnrolledNetwork(wanted)
    parts = {"colour.": stored.colour, "solves.": stored.linked}
    weights.load_into(network, optional_prefixes=tuple(name for name, is_stored in parts.items() if not is_stored))
    return network


def first_stages(weights: Checkpoint, count: int) -> Checkpoint:
    """A start for a shorter network. It needs training, since only a last stage is taught to give finished frames."""
    if count > (stored := architecture_of(weights).stages):
        raise ScitoolError(f"{weights.path} has only {stored} stages. Ask for fewer, or start from scratch.")
    dropped = [f"stages.{n}." for n in range(count, stored)]
    dropped += [f"solves.{n - FIRST_MOTION_STAGE}." for n in range(count, stored)]
    kept = {name: value for name, value in weights.tensors.items() if not name.startswith(tuple(dropped))}
    return replace(weights, tensors=kept)


def lightened(weights: Checkpoint) -> Checkpoint:
    """A start for a network with only the first block of each stage and of each coarse detour."""
    stages = range(architecture_of(weights).stages)
    dropped = tuple(f"stages.{n}.blocks.{second}." for n in stages for second in ("2", "1.blocks.1"))
    kept = {name: value for name, value in weights.tensors.items() if not name.startswith(dropped)}
    return replace(weights, config=weights.config | {"light": True}, tensors=kept)


def use_link_kernels(network: VideoNetwork, device: str) -> None:
    """For training too, since these kernels have gradients."""
    if device == "cpu":
        on_cpu.use_link_kernels(network)
    elif has_triton(device):
        from scitool.methods.unrolled import links_on_gpu

        links_on_gpu.use_link_kernels(network)


def load_for_solving(weights: Checkpoint, device: str) -> VideoNetwork:
    network = load_network(weights)
    use_link_kernels(network, device)
    if device == "cpu":
        on_cpu.use_layer_kernels(network)
    return network


def load_in_int8(weights: Checkpoint, device: str) -> VideoNetwork:
    if not (device == "cpu" and in_int8.suits(architecture_of(weights))):  # A worker may be unlike the client.
        return load_for_solving(weights, device)
    network = load_network(weights)
    on_cpu.use_link_kernels(network)
    in_int8.use_int8_layers(network)
    on_cpu.use_layer_kernels(network)
    return network
