"""Time against a baseline in the same run, and peak memory."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import scitool
from benchmarks.baseline import scikit_image_gap_tv
from benchmarks.first_release import default_of_first_release
from benchmarks.measure import Table, best_times, command
from benchmarks.quality import SCENES, scene
from scitool.camera.masks import seeded_mask
from scitool.core.arrays import Floats
from scitool.simulation.scene import generated_scene

_PLOT = Path(__file__).parents[1] / "docs" / "effort.png"
_BASELINE, _FIRST = "scikit-image GAP-TV", "the default of 0.1.0"
_LARGE = "`gap-tv` at 1920x1080x8, for as many pixels"
_FIRST_PSNR = 35.45  # From the benchmarks of that release.


def _baseline(meas: Floats, mask: Floats) -> Floats:
    return 255 * np.concatenate([scikit_image_gap_tv(each / 255, mask) for each in meas])


def every_method(data: Path) -> Table:
    """Also draws the plot of PSNR against time."""
    solve = partial(scitool.reconstruct, device="cpu", align=False)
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
    } | {_FIRST: _FIRST_PSNR}
    meas, mask, _ = scenes[0]
    large = [np.tile(each, (1, 5, 8))[:, :1080, :1920].copy() for each in (meas[:1], mask)]
    with default_of_first_release(meas[0], mask) as first_release:
        jobs = {name: partial(solver, meas[:1], mask) for name, solver in solvers.items()}
        jobs[_LARGE] = partial(solvers["`gap-tv`"], *large)
        times = best_times({**jobs, _FIRST: first_release}, rounds=8)
    times[_LARGE] *= meas[0].size / large[0].size
    _plot({name.strip("`"): (times[name], psnr[name]) for name in psnr})
    table = [["method", "mean PSNR", "ms", "times as fast as scikit-image", "as the default of 0.1.0"]]
    for name, seconds in times.items():
        ratios = (f"{times[other] / seconds:.2f}" for other in (_BASELINE, _FIRST))
        table.append([name, f"{psnr[name]:.2f}" if name in psnr else "", f"{1000 * seconds:.1f}", *ratios])
    return table


def other_scenes(data: Path) -> Table:
    ball = [scitool.load(data / "lab/ball.mat", role) for role in ("measurement", "mask")]
    mask = seeded_mask("binary", (8, 1080, 1920), 0)
    colour = scitool.simulate(generated_scene(8, mask.shape[1:], True, 0).read(), mask, bayer="RGGB"), mask
    table = [["snapshot", "0.1.0, s", "the default, s", "times as fast"]]
    for name, (meas, mask), bayer, rounds in (
        ("`lab/ball.mat`", ball, None, 8),
        ("1920x1080x8, Bayer", colour, "RGGB", 1),
    ):
        with default_of_first_release(meas, mask, bayer) as first_release:
            own = partial(scitool.reconstruct, meas, mask, bayer=bayer, device="cpu", align=False)
            before, now = best_times({"before": first_release, "now": own}, rounds).values()
        table.append([name, f"{before:.2f}", f"{now:.2f}", f"{before / now:.2f}"])
    return table


def _plot(points: dict[str, tuple[float, float]]) -> None:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, point in points.items():
        axes.plot(*point, "o", color="gray" if name in (_BASELINE, _FIRST) else "C0")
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
        ("512x512x50", "--size 512x512 --frames 50", ("stformer",)),
    ):
        with tempfile.TemporaryDirectory() as folder:
            command(f"simulate --snapshots 1 --format h5 {flags}", folder=folder)
            for method in methods:
                done = command(f"reconstruct raw.h5 --mask mask.h5 --device cpu --method {method}", folder=folder)
                table.append([name, f"`{method}`", f"{done.seconds:.0f}", f"{done.megabytes:.0f}"])
    return table
