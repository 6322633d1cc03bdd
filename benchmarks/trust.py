"""Self-calibration and uncertainty."""

import json
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.stats import spearmanr

import scitool
from benchmarks.measure import Table, best_times, command
from benchmarks.quality import SCENES, scene
from scitool.camera.bayer import to_gray
from scitool.camera.masks import seeded_mask
from scitool.core.arrays import Floats, as_floats

_INNER = np.s_[:, 8:-8, 8:-8]
_DRIFT_WHITE = 1000
_DIM_ENDS = as_floats(np.array([0.7, 1, 1, 1, 1, 1, 1, 0.7]))[:, None, None]
_HOT_SHARE, _HOT_EXCESS = 0.002, 3000
_BLOCK = 8


def _frames(meas: Floats, mask: Floats, flags: str) -> Floats:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/capture.npz", meas=meas, mask=mask)
        command(f"reconstruct capture.npz -o frames.npy {flags}", folder=folder)
        return np.load(f"{folder}/frames.npy")


def _losses(meas: Floats, mask: Floats, true_meas: Floats, true_mask: Floats, truth: Floats, flag: str) -> list[str]:
    results = scitool.reconstruct(true_meas, true_mask), _frames(meas, mask, "--no-align"), _frames(meas, mask, flag)
    true, *others = (scitool.evaluate(each[_INNER], truth[_INNER], peak=_DRIFT_WHITE)["psnr"] for each in results)
    return [f"{true - each:.2f}" for each in others]


def drift(data: Path) -> Table:
    mask, moved = (scitool.load(data / f"drift/{name}.tif", "mask") for name in ("mask", "moved_true_mask"))
    traffic = scene(data, "traffic")[2][:32] * (_DRIFT_WHITE / 255)
    runner = np.tile(scene(data, "runner")[2], (4, 1, 1)) * (_DRIFT_WHITE / 255)
    clean = scitool.load(data / "drift/clean.tif", "measurement")
    table = [["dB lost", "Traffic, `--no-align`", "Traffic", "Runner, `--no-align`", "Runner"]]
    for name, label, true_mask in (
        ("moved", "turned 0.2°, scaled 0.2%, shifted 0.4 pixels", moved),
        ("dim_ends", "the first and last patterns pass 70%, with `--deflicker`", mask * _DIM_ENDS),
        ("hot_pixels", "0.2% of the pixels are hot", mask),
    ):
        meas, simulated = scitool.load(data / f"drift/{name}.tif", "measurement"), scitool.simulate(runner, true_mask)
        is_hot = np.random.default_rng(0).random(mask.shape[1:]) < (_HOT_SHARE if name == "hot_pixels" else 0)
        flag = "--deflicker" if name == "dim_ends" else ""
        on_traffic = _losses(meas, mask, clean if is_hot.any() else meas, true_mask, traffic, flag)
        on_runner = _losses(as_floats(simulated + _HOT_EXCESS * is_hot), mask, simulated, true_mask, runner, flag)
        table.append([label, *on_traffic, *on_runner])
    return table


def calibration_time(data: Path) -> Table:
    mask = scitool.load(data / "drift/mask.tif", "mask")
    names = "clean", "moved", "dim_ends", "hot_pixels"
    one = partial(scitool.reconstruct, scitool.load(data / "drift/clean.tif", "measurement")[0], mask, align=False)
    with tempfile.TemporaryDirectory() as folder:

        def run(name: str, flags: str) -> None:
            line = f"reconstruct --method gap-tv -o frames.npy --force {flags} --mask"
            command(line, data / "drift/mask.tif", data / f"drift/{name}.tif", folder=folder)

        jobs = {name + flags: partial(run, name, flags) for name in names for flags in ("", " --no-align")}
        times = best_times({**jobs, "unit": one}, rounds=3)
    added = [times[name] - times[f"{name} --no-align"] for name in names]
    return [
        ["added to the command", *(f"`{name}`" for name in names)],
        ["seconds", *(f"{each:.2f}" for each in added)],
        ["snapshots of the default", *(f"{each / times['unit']:.1f}" for each in added)],
    ]


def flicker(data: Path) -> Table:
    table = [["capture", "flag", "brightest frame over the median one", "left-out error"]]
    for name in ("4fan14_cacti.mat", "4hand14_cacti.mat"):
        for flag in ("", "--deflicker"):
            with tempfile.TemporaryDirectory() as folder:
                command(f"reconstruct -o frames.npy {flag}", data / "real" / name, folder=folder)
                means = np.load(f"{folder}/frames.npy").mean((1, 2))
                scores = json.loads(command("eval frames.npy --json", folder=folder).output)["mean"]
            ratio, error = means.max() / np.median(means), scores["left_out_error"]
            table.append([name, f"`{flag}`" if flag else "none", f"{ratio:.2f}", f"{error:.2%}"])
    return table


def _block_rms(frames: Floats) -> Floats:
    shrink = partial(cv2.resize, dsize=None, fx=1 / _BLOCK, fy=1 / _BLOCK, interpolation=cv2.INTER_AREA)
    return np.sqrt([shrink(np.square(frame)) for frame in frames]).ravel()


def _noisy_clips(data: Path) -> tuple[Floats, Floats, Floats]:
    """Return one snapshot from the middle of each validation clip, with shot noise of 1,000 photons at white."""
    clips = (to_gray(scitool.load(path)[:8, 100:228, 200:328]) for path in sorted((data / "video/val").glob("*.mp4")))
    truth, mask = np.concatenate(list(clips)), seeded_mask("binary", (8, 128, 128), 0)
    counts = np.random.default_rng(0).poisson(scitool.simulate(truth, mask) * 1000 / 255)
    return as_floats(counts * 255 / 1000), mask, truth


def uncertainty(data: Path) -> Table:
    captures = {name.title(): scene(data, name) for name in SCENES}
    for path in sorted((data / "lab").glob("*.mat")):
        meas, mask, truth = (scitool.load(path, role) for role in ("measurement", "mask", "frames"))
        captures[path.stem] = meas[:1], mask, truth[: len(mask)]
    captures["validation clips"] = _noisy_clips(data)
    table = [["scene", "rank correlation", "median of uncertainty over error", "values within two deviations"]]
    for name, (meas, mask, truth) in captures.items():
        result = scitool.solve(meas, mask, uncertainty=True)
        assert result.uncertainty is not None
        error = result.frames - truth
        said, found = _block_rms(result.uncertainty), _block_rms(error)
        rank, within = spearmanr(said, found).statistic, np.mean(np.abs(error) <= 2 * result.uncertainty)
        table.append([name, f"{rank:.2f}", f"{np.median(said / found.clip(1e-9)):.2f}", f"{within:.0%}"])
    return table
