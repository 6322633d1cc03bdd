"""Where the training of a new, shorter or lighter default network starts."""

from dataclasses import replace

from scitool.core.errors import ScitoolError
from scitool.methods.learned.network import VideoNetwork
from scitool.methods.unrolled import architecture_of
from scitool.methods.unrolled.layers import FIRST_MOTION_STAGE, Architecture
from scitool.methods.unrolled.network import UnrolledNetwork
from scitool.weights.checkpoint import Checkpoint


def new_network(colour: bool, stages: int | None = None, light: bool = False) -> VideoNetwork:
    """Return an untrained network."""
    count = stages or Architecture.stages
    return UnrolledNetwork(Architecture(colour, count, linked=True, light=light, joint=True, corrects_tracks=True))


def first_stages(weights: Checkpoint, count: int) -> Checkpoint:
    """Return a start for a shorter network. It needs training, since only a last stage gives finished frames."""
    if count > (stored := architecture_of(weights).stages):
        raise ScitoolError(f"{weights.path} has only {stored} stages. Ask for fewer, or start from scratch.")
    dropped = [f"{part}.{n}." for part in ("stages", "fits", "correctors") for n in range(count, stored)]
    dropped += [f"solves.{n - FIRST_MOTION_STAGE}." for n in range(count, stored)]
    kept = {name: value for name, value in weights.tensors.items() if not name.startswith(tuple(dropped))}
    return replace(weights, tensors=kept)


def lightened(weights: Checkpoint) -> Checkpoint:
    """Return a start for a network with only the first block of each stage and of each coarse branch."""
    stages = range(architecture_of(weights).stages)
    dropped = tuple(f"stages.{n}.blocks.{second}." for n in stages for second in ("2", "1.blocks.1"))
    kept = {name: value for name, value in weights.tensors.items() if not name.startswith(dropped)}
    return replace(weights, config=weights.config | {"light": True}, tensors=kept)
