"""Traces and particles, asked of the measurement, against the same numbers read from the default's frames."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.spatial import KDTree

import scitool
from benchmarks.measure import Table, best_times, command
from benchmarks.quality import LAB_WHITE, Capture
from scitool.core.arrays import Array, Floats

_SPIKE = 1.25  # Times a cell's median, in the truth.
_FOUND_WITHIN_PIXELS = 1.5


def _lab(data: Path, name: str) -> Capture:
    meas, mask, truth = (scitool.load(data / f"lab/{name}.mat", role) for role in ("measurement", "mask", "frames"))
    return meas, mask, truth


def _means(frames: Floats, labels: Array) -> Array:
    return np.column_stack([frames[:, labels == each].mean(1) for each in np.unique(labels[labels > 0])])


def traces(data: Path) -> Table:
    meas, mask, truth = _lab(data, "cells")
    labels = scitool.load(data / "lab/cells_labels.png")[0].astype(int)
    true, (values, errors) = _means(truth, labels), scitool.trace(meas, mask, labels)
    is_spike = true > _SPIKE * np.median(true, 0)

    def scores(found: Array) -> list[str]:
        height, true_height = ((each - np.median(each, 0))[is_spike].sum() for each in (found, true))
        return [f"{height / true_height:.0%}", f"{np.sqrt(np.mean((found / true - 1) ** 2)):.1%}"]

    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/raw.npy", np.resize(meas, (200, *meas.shape[1:])))
        np.save(f"{folder}/mask.npy", mask)
        run, inputs = partial(command, folder=folder), "raw.npy --mask mask.npy --force"
        jobs = {
            "trace": partial(run, f"trace {inputs} --labels", data / "lab/cells_labels.png"),
            "gap-tv": partial(run, f"reconstruct {inputs} --method gap-tv -o frames.tif"),
        }
        times = best_times(dict(jobs), rounds=3)
    within = np.mean(np.abs(values - true) <= 2 * errors)
    return [
        ["from", "height kept by spikes", "RMS error", "within two standard errors", "time over that of `gap-tv`"],
        ["the default's frames", *scores(_means(scitool.reconstruct(meas, mask), labels)), "", ""],
        ["`trace`", *scores(values), f"{within:.0%}", f"{times['trace'] / times['gap-tv']:.2f}"],
    ]


def _found_and_ghosts(frames: Floats, centres: Array) -> tuple[int, int]:
    """`centres` has the columns frame, particle, row and column."""
    found = ghosts = 0
    for number, frame in enumerate(frames):
        peaks = np.argwhere((frame == maximum_filter(frame, 3)) & (frame > LAB_WHITE / 4))
        true = centres[centres[:, 0] == number, 2:]
        found += np.sum(KDTree(peaks).query(true)[0] <= _FOUND_WITHIN_PIXELS)
        ghosts += np.sum(KDTree(true).query(peaks)[0] > _FOUND_WITHIN_PIXELS)
    return found, ghosts


def particles(data: Path) -> Table:
    table = [["scene", "method", "PSNR", "found", "ghosts", "time over the default's"]]
    for name in ("particles", "particles_fine"):
        meas, mask, truth = _lab(data, name)
        centres = np.loadtxt(data / f"lab/{name}_centres.csv", delimiter=",", skiprows=1)
        jobs = {method: partial(scitool.reconstruct, meas, mask, method) for method in ("unrolled", "sparse")}
        times = best_times(jobs, rounds=2)
        for method, job in jobs.items():
            frames = job()
            psnr, (found, ghosts) = scitool.evaluate(frames, truth)["psnr"], _found_and_ghosts(frames, centres)
            cells = (
                f"{psnr:.1f}",
                f"{found / len(centres):.0%}",
                str(ghosts),
                f"{times[method] / times['unrolled']:.2f}",
            )
            table.append([name, f"`{method}`", *cells])
    return table
