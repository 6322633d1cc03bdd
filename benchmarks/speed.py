"""Time against a baseline in the same run, and peak memory."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import scitool
from benchmarks.baseline import scikit_image_gap_tv
from benchmarks.measure import Table, best_times, command
from benchmarks.quality import SCENES, scene
from scitool.core.arrays import Floats

_PLOT = Path(__file__).parents[1] / "docs" / "effort.png"
_BASELINE = "scikit-image GAP-TV"
_LARGE = "`gap-tv` at 1920x1080x8, for as many pixels"


def _baseline(meas: Floats, mask: Floats) -> Floats:
    return 255 * np.concatenate([scikit_image_gap_tv(each / 255, mask) for each in meas])


def every_method(data: Path) -> Table:
    """Also draws the plot of PSNR against time."""
    solve = partial(scitool.reconstruct, device="cpu", align=False, separate=True)
    solvers: dict[str, Callable[[Floats, Floats], Floats]] = {
        _BASELINE: _baseline,
        "`gap-tv`": partial(solve, method="gap-tv"),
        **{f"`--effort {effort}`": partial(solve, effort=effort) for effort in ("fast", "standard", "best")},
        "`stformer`": partial(solve, method="stformer"),
    }
    scenes = [scene(data, name) for name in SCENES]
    psnr = {
        name: float(np.mean([scitool.evaluate(solver(meas, mask), truth)["psnr"] for meas, mask, truth in scenes]))
        for name, solver in solvers.items()
    }
    meas, mask, _ = scenes[0]
    large = [np.tile(each, (1, 5, 8))[:, :1080, :1920].copy() for each in (meas[:1], mask)]
    jobs = {name: partial(solver, meas[:1], mask) for name, solver in solvers.items()}
    times = best_times({**jobs, _LARGE: partial(solvers["`gap-tv`"], *large)}, rounds=5)
    times[_LARGE] *= meas[0].size / large[0].size
    _plot({name.strip("`"): (times[name], psnr[name]) for name in psnr})
    table = [["method", "mean PSNR", "ms", "times as fast as scikit-image"]]
    for name, seconds in times.items():
        score = f"{psnr[name]:.2f}" if name in psnr else ""
        table.append([name, score, f"{1000 * seconds:.1f}", f"{times[_BASELINE] / seconds:.2f}"])
    return table


def _plot(points: dict[str, tuple[float, float]]) -> None:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, point in points.items():
        axes.plot(*point, "o", color="gray" if name == _BASELINE else "C0")
        axes.annotate(name, point, (0, 6), textcoords="offset points", ha="center", fontsize="small")
    axes.set(xscale="log", xlabel="seconds a snapshot", ylabel="mean PSNR, dB")
    axes.margins(0.12)
    axes.grid(alpha=0.3)
    figure.savefig(_PLOT, dpi=110)


def whole_command(_: Path) -> Table:
    flags = "--method gap-tv", "--effort fast", "--effort standard"
    with tempfile.TemporaryDirectory() as folder:
        command("simulate --snapshots 1", folder=folder)
        line = "reconstruct raw.mat --mask mask.mat --device cpu --force"
        times = best_times({each: partial(command, f"{line} {each}", folder=folder) for each in flags}, rounds=3)
    return [["", *(f"`{each}`" for each in flags)], ["seconds", *(f"{each:.1f}" for each in times.values())]]


def memory(_: Path) -> Table:
    table = [["one snapshot", "method", "s", "peak MB"]]
    for name, flags, methods in (
        ("1920x1080x8, Bayer", "--size 1920x1080 --bayer RGGB", ("gap-tv", "unrolled", "stformer")),
        ("512x512x50", "--size 512x512 --frames 50", ("unrolled",)),
    ):
        with tempfile.TemporaryDirectory() as folder:
            command(f"simulate --snapshots 1 --format h5 {flags}", folder=folder)
            for method in methods:
                done = command(f"reconstruct raw.h5 --mask mask.h5 --device cpu --method {method}", folder=folder)
                table.append([name, f"`{method}`", f"{done.seconds:.0f}", f"{done.megabytes:.0f}"])
    return table
