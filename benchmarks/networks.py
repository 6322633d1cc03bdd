"""The networks against their plain code, and against the device's best rate. This needs no data and no download."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

import scitool
from benchmarks.measure import Table, best_times
from scitool.camera.masks import seeded_mask
from scitool.methods import stformer, unrolled
from scitool.methods.learned.inputs import network_inputs
from scitool.methods.learned.runner import Learned
from scitool.methods.learned.runs import Run
from scitool.methods.method import Snapshot
from scitool.methods.stformer.network import SIZES, Architecture, STFormer
from scitool.simulation.scene import generated_scene
from scitool.weights import checkpoint
from scitool.weights.checkpoint import Checkpoint
from tests.plain_stformer import plain_stformer

_FRAMES, _SIDE = 8, 256
_STFORMER_MULTIPLY_ADDS = {"S": 193.47e9, "B": 3060.75e9}  # At that size, from the paper.
_GPU_STREAM = 32  # Snapshots. A GPU is timed on a stream, as a capture gives it.


def on_device(device: str, side: int = _SIDE, rounds: int = 4) -> Table:
    """A smaller `side` is for rehearsing. STFormer has random weights, which take as long as trained ones."""
    mask = seeded_mask("binary", (_FRAMES, side, side), 0)
    snapshot = Snapshot(
        scitool.simulate(generated_scene(_FRAMES, (side, side), False, 0).read() / 255, mask), mask, 0.0
    )
    table = [["network", "plain, ms", "scitool, ms", "times as fast", "limit, GFLOP/s", "share of the limit"]]
    table.append(["`unrolled`", *_unrolled(snapshot, device, rounds)])
    for size in "S" if device == "cpu" and side == _SIDE else "SB":
        table.append([f"STFormer-{size}", *_stformer(size, snapshot, device, rounds)])
    return table


@torch.inference_mode()
def _unrolled(snapshot: Snapshot, device: str, rounds: int) -> list[str]:
    weights = checkpoint.load(checkpoint.shipped(unrolled.shipped_name(colour=False)))
    network = unrolled.load_network(weights).eval().requires_grad_(False).to(device)

    def plain() -> object:
        return network(network_inputs([Run.alone(snapshot)], suited_start=True).to(device)).cpu()

    with FlopCounterMode(display=False) as counter:
        plain()
    convolutions = sum(count for name, count in counter.get_flop_counts()["Global"].items() if "conv" in str(name))
    method = Learned(unrolled.load_for_solving(weights, device).eval().to(device), device)
    return _row(plain, method, snapshot, convolutions, rounds)


@torch.inference_mode()
def _stformer(size: str, snapshot: Snapshot, device: str, rounds: int) -> list[str]:
    state = STFormer(Architecture(*SIZES[size])).state_dict()
    weights = Checkpoint(Path(), "stformer", {}, {}, {name: each.numpy() for name, each in state.items()})
    method = Learned(stformer.load_for_solving(weights, device).eval().to(device), device)
    state = {name: each.to(device) for name, each in state.items()}

    def plain() -> object:
        with torch.device(device):
            return plain_stformer(state, torch.tensor(snapshot.meas), torch.tensor(snapshot.mask)).cpu()

    operations = 2 * _STFORMER_MULTIPLY_ADDS[size] * snapshot.meas.size / _SIDE**2
    return _row(plain, method, snapshot, operations, rounds)


def _row(plain: Callable[[], object], method: Learned, snapshot: Snapshot, operations: float, rounds: int) -> list[str]:
    """The limit is the better rate of a large matrix product and a convolution, in the precision that scitool uses."""
    on_gpu = method.device != "cpu"
    count, length = (_GPU_STREAM, 8192) if on_gpu else (1, 12 * len(snapshot.meas))
    random = partial(torch.rand, device=method.device, dtype=torch.half if on_gpu else torch.float)
    matrix = random(length, length)
    images, kernel = (
        random(shape).to(memory_format=torch.channels_last)
        for shape in ((4, 256, length // 48, length // 48), (256, 256, 3, 3))
    )
    jobs = {
        "plain": plain,
        "scitool": lambda: list(method.solve_all([snapshot] * count)),
        "product": lambda: (matrix @ matrix)[0, 0].item(),
        "convolution": lambda: torch.conv2d(images, kernel, padding=1)[0, 0, 0, 0].item(),
    }
    times = best_times(jobs, rounds, seconds_each=0.3 if rounds > 1 else 1e-3)
    limit = 2 * max(length**3 / times["product"], images.numel() * kernel[0].numel() / times["convolution"])
    own = times["scitool"] / count
    return [
        f"{1000 * times['plain']:.1f}",
        f"{1000 * own:.1f}",
        f"{times['plain'] / own:.1f}",
        f"{limit / 1e9:.0f}",
        f"{operations / own / limit:.2f}",
    ]
