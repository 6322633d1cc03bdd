"""Time against a baseline in the same run, and peak memory."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import scitool
from benchmarks.baseline import scikit_image_gap_tv
from benchmarks.first_release import default_of_first_release
from benchmarks.measure import Table, best_times, command
from benchmarks.quality import scene


def against_scikit_image(data: Path) -> Table:
    meas, mask, _ = scene(data, "traffic")
    large_meas, large_mask = (np.tile(each, (1, 5, 8))[:, :1080, :1920].copy() for each in (meas[:1], mask))
    jobs = {
        "scikit-image GAP-TV": partial(scikit_image_gap_tv, meas[0] / 255, mask),
        "`gap-tv`": partial(scitool.reconstruct, meas[0], mask, "gap-tv"),
        "`gap-tv` at 1920x1080x8, for as many pixels": partial(scitool.reconstruct, large_meas, large_mask, "gap-tv"),
        "`unrolled`": partial(scitool.reconstruct, meas[0], mask, "unrolled", device="cpu"),
    }
    with default_of_first_release(meas[0], mask) as first_release:
        times = best_times({**jobs, "the default of 0.1.0": first_release}, rounds=8)
    times["`gap-tv` at 1920x1080x8, for as many pixels"] *= meas[0].size / large_meas.size
    rows = [[name, f"{1000 * each:.1f}", f"{times['scikit-image GAP-TV'] / each:.2f}"] for name, each in times.items()]
    return [["method", "ms", "times as fast"], *rows]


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
