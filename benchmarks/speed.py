"""Time against a baseline in the same run, and peak memory."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

import scitool
from benchmarks.baseline import scikit_image_gap_tv
from benchmarks.measure import Table, best_times, command, devices
from benchmarks.quality import scene
from scitool.reconstruction.learned import Learned
from scitool.reconstruction.method import Snapshot
from scitool.reconstruction.stformer_network import SIZES, Architecture, STFormer
from scitool.weights.checkpoint import Checkpoint
from tests.plain_stformer import plain_stformer

_MULTIPLY_ADDS = {"S": 193.47e9, "B": 3060.75e9}  # At 256x256x8.


def against_scikit_image(data: Path) -> Table:
    meas, mask, _ = scene(data, "traffic")
    large_meas, large_mask = (np.tile(each, (1, 5, 8))[:, :1080, :1920].copy() for each in (meas[:1], mask))
    jobs = {
        "scikit-image GAP-TV": partial(scikit_image_gap_tv, meas[0] / 255, mask),
        "`gap-tv`": partial(scitool.reconstruct, meas[0], mask, "gap-tv"),
        "`gap-tv` at 1920x1080x8, for as many pixels": partial(scitool.reconstruct, large_meas, large_mask, "gap-tv"),
        **{
            f"`unrolled` on {each}": partial(scitool.reconstruct, meas[0], mask, "unrolled", device=each)
            for each in devices()
        },
    }
    times = best_times(dict(jobs), rounds=6)
    times["`gap-tv` at 1920x1080x8, for as many pixels"] *= meas[0].size / large_meas.size
    rows = [[name, f"{1000 * each:.1f}", f"{times['scikit-image GAP-TV'] / each:.2f}"] for name, each in times.items()]
    return [["method", "ms", "times as fast"], *rows]


def stformer(data: Path) -> Table:
    """The paper's network with random weights, which take as long as trained ones."""
    meas, mask, _ = scene(data, "traffic")
    table = [["size and device", "plain, s", "scitool, s", "times as fast", "limit, GFLOP/s", "share of the limit"]]
    for device in devices():
        for size in "S" if device == "cpu" else "SB":
            table.append([f"{size}, {device}", *_time_stformer(size, device, Snapshot(meas[0] / 255, mask, 0.0))])
    return table


@torch.inference_mode()
def _time_stformer(size: str, device: str, snapshot: Snapshot) -> list[str]:
    state = STFormer(Architecture(*SIZES[size])).state_dict()
    method = Learned(
        Checkpoint(Path(), "stformer", {}, {}, {name: each.numpy() for name, each in state.items()}), device
    )
    weights = {name: each.to(device) for name, each in state.items()}
    meas, mask = (torch.tensor(each, device=device) for each in (snapshot.meas, snapshot.mask))
    matrix = torch.rand(3072, 3072, device=device)
    images, kernel = (
        torch.rand(shape, device=device).to(memory_format=torch.channels_last)
        for shape in ((4, 256, 64, 64), (256, 256, 3, 3))
    )
    with torch.device(device):
        times = best_times(
            {
                "plain": lambda: plain_stformer(weights, meas, mask).sum().item(),
                "scitool": lambda: list(method.solve_all([snapshot])),
                "product": lambda: (matrix @ matrix)[0, 0].item(),
                "convolution": lambda: torch.conv2d(images, kernel, padding=1)[0, 0, 0, 0].item(),
            },
            rounds=4,
        )
    limit = 2 * max(len(matrix) ** 3 / times["product"], images.numel() * kernel[0].numel() / times["convolution"])
    plain, own = times["plain"], times["scitool"]
    return [
        f"{plain:.2f}",
        f"{own:.2f}",
        f"{plain / own:.1f}",
        f"{limit / 1e9:.0f}",
        f"{2 * _MULTIPLY_ADDS[size] / own / limit:.2f}",
    ]


def memory(_: Path) -> Table:
    table = [["one snapshot", "method", "s", "peak MB"]]
    for name, flags, methods in (
        ("1920x1080x8, Bayer", "--size 1920x1080 --bayer RGGB", ("gap-tv", "unrolled", "stformer")),
        ("512x512x50", "--size 512x512 --frames 50", ("stformer",)),
    ):
        with tempfile.TemporaryDirectory() as folder:
            command(f"simulate --snapshots 1 --format h5 {flags}", folder=folder)
            for method in methods:
                done = command(f"reconstruct raw.h5 --mask mask.h5 --device cpu --method {method}", folder=folder)
                table.append([name, f"`{method}`", f"{done.seconds:.0f}", f"{done.megabytes:.0f}"])
    return table
