"""How well `trace --motion` and `--spectrum` measure a vibration. docs/motion.md gives the method."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

import scitool
from benchmarks.measure import Table, best_times, command
from scitool.analysis.spectrum import Sampling, spectrum
from scitool.camera.masks import seeded_mask
from scitool.core.arrays import Array, as_floats

_SIDE, _REGION, _FRAMES, _SNAPSHOTS = 128, np.s_[32:96, 32:96], 8, 4
_SEEDS, _STILL_SEEDS = 8, 20


def shaken(
    seed: int,
    amplitude: float = 0.3,
    sigma: float = 1.5,
    photons: float = 1000,
    flicker: float = 0.0,
    kind: str = "binary",
    snapshots: int = _SNAPSHOTS,
) -> tuple[Array, Array, Array, Array]:
    """Return the measurement, mask, labels and true shifts of a random texture that shakes in x and y."""
    rng, times = np.random.default_rng([seed, 7]), np.arange(_FRAMES * snapshots)
    texture = ndimage.gaussian_filter(rng.normal(size=(_SIDE, _SIDE)), sigma, mode="wrap")
    waves = np.fft.fft2(0.5 + 0.15 * texture / texture.std())
    phases = 2 * np.pi * (np.outer(times, rng.uniform(0.05, 0.3, 2)) + rng.random(2))
    shifts = amplitude * np.sin(phases)
    frames = np.array([np.fft.ifft2(ndimage.fourier_shift(waves, each[::-1])).real for each in shifts]).clip(0)
    frames *= 1 + flicker * np.sin(phases[:, 0, None, None])
    mask, labels = seeded_mask(kind, (_FRAMES, _SIDE, _SIDE), seed), np.zeros((_SIDE, _SIDE), int)
    labels[_REGION] = 1
    return as_floats(rng.poisson(photons * scitool.simulate(frames, mask))), mask, labels, shifts - shifts.mean(0)


def _scores(found: Array, errors: Array, true: Array) -> list[str]:
    kept, error = np.sum(found * true) / np.sum(true**2), np.sqrt(np.mean((found - true) ** 2))
    return [f"{kept:.2f}", f"{error:.3f}", f"{np.mean(np.abs(found - true) <= 2 * errors):.0%}"]


def _beam(data: Path) -> list[str]:
    """Score the beam's motion in y against the same linear model, fitted to the true frames after a blur."""
    meas, mask, truth = (scitool.load(data / "lab/vibration.mat", role) for role in ("measurement", "mask", "frames"))
    frames = ndimage.gaussian_filter(truth.astype(float), (0, 2, 2))
    slope = np.gradient(frames.mean(0), axis=0)
    true = -np.sum((frames - frames.mean(0)) * slope, (1, 2)) / np.sum(slope**2)
    shifts, errors = scitool.trace_motion(meas, mask, np.ones(meas.shape[1:]))
    return ["`lab/vibration.mat`, in y", *_scores(shifts[:, 0, 1], errors[:, 0, 1], true)]


def accuracy(data: Path) -> Table:
    """Return the amplitude kept, the error and the honesty of the standard errors, in several conditions."""
    cases = {
        "a texture that shakes by 0.3 pixels": partial(shaken),
        "one snapshot": partial(shaken, snapshots=1),
        "a finer texture, of sigma 0.8": partial(shaken, sigma=0.8),
        "100 photons": partial(shaken, photons=100),
        "light that swings by 30% in step": partial(shaken, flicker=0.3),
        "3 pixels": partial(shaken, amplitude=3),
        "a `shifted` mask": partial(shaken, kind="shifted"),
        "a `constant` mask": partial(shaken, kind="constant"),
        "a `gray` mask": partial(shaken, kind="gray"),
    }
    table = [["scene", "amplitude kept", "RMS error in pixels", "within two standard errors"], _beam(data)]
    for name, case in cases.items():
        runs = [
            (*scitool.trace_motion(meas, mask, labels), true[:, None])
            for meas, mask, labels, true in map(case, range(_SEEDS))
        ]
        table.append([name, *_scores(*map(np.concatenate, zip(*runs, strict=True)))])
    return table


def _false_peaks(seed: int, snapshots: int, kind: str) -> int:
    meas, mask, labels, _ = shaken(seed, amplitude=0, kind=kind, snapshots=snapshots)
    sampling = Sampling(np.arange(snapshots * _FRAMES).reshape(-1, _FRAMES), mask, np.zeros(snapshots))
    traces = scitool.trace_motion(meas, mask, labels), scitool.trace(meas, mask, labels)
    values, errors = (np.hstack([each[part].reshape(snapshots * _FRAMES, -1) for each in traces]).T for part in (0, 1))
    return sum(len(spectrum(sampling, *pair, len(values)).peaks) for pair in zip(values, errors, strict=True))


def false_peaks(_: Path) -> Table:
    """Return the peaks found in the x, y and brightness of still scenes."""
    table = [["mask", "snapshots", f"false peaks in {_STILL_SEEDS} still scenes"]]
    for kind, snapshots in (("binary", 4), ("binary", 16), ("gray", 4)):
        count = sum(_false_peaks(seed, snapshots, kind) for seed in range(_STILL_SEEDS))
        table.append([f"`{kind}`", str(snapshots), str(count)])
    return table


def speed(_: Path) -> Table:
    """Return the time of the whole command for one 64x64 region, over that of `gap-tv`."""
    table = [["capture", "time over that of `gap-tv`"]]
    for snapshots in (4, 100):
        with tempfile.TemporaryDirectory() as folder:
            run, inputs = partial(command, folder=folder), "raw.npy --mask mask.npy --force"
            run(f"simulate --scene vibration --photons 1000 --format npy --snapshots {snapshots}")
            jobs = {
                "trace": partial(run, f"trace {inputs} --motion --region 96,96,64,64"),
                "gap-tv": partial(run, f"reconstruct {inputs} --method gap-tv -o frames.tif"),
            }
            times = best_times(dict(jobs), rounds=3)
        table.append([f"{snapshots} snapshots of 256x256x8", f"{times['trace'] / times['gap-tv']:.2f}"])
    return table
