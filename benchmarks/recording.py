"""What solving adjacent snapshots together gains and costs, against solving each alone."""

import tempfile
from pathlib import Path

import numpy as np

import scitool
from benchmarks.measure import Table, command
from benchmarks.quality import LAB_WHITE, Capture, scene
from scitool.core.arrays import Array, Floats

_SNAPSHOTS = 25  # Of the long capture.


def _filmed(truth: Floats, mask: Floats) -> Capture:
    return scitool.simulate(truth, mask), mask, truth


def _lab(data: Path, name: str) -> Capture:
    meas, mask, truth = (scitool.load(data / f"lab/{name}.mat", role) for role in ("measurement", "mask", "frames"))
    return meas * (255 / LAB_WHITE), mask, truth * (255 / LAB_WHITE)


def _frame_scores(frames: Floats, truth: Floats, count: int) -> Array:
    """Return each frame's PSNR, as (snapshots, frames in each)."""
    errors = np.square(frames.clip(0, 255) - truth).mean((1, 2))
    return (10 * np.log10(255**2 / errors)).reshape(-1, count)


def _motion_kept(frames: Floats, truth: Floats) -> float:
    """Return the share of the true vertical displacement that the frames show, by a linear fit of each frame."""
    slope = np.gradient(truth.mean(0), axis=0)
    found, true = (np.einsum("thw,hw->t", each - each.mean(0), slope) for each in (frames, truth))
    return float(found @ true / (true @ true))


def quality(data: Path) -> Table:
    """Score recordings that are back to back, have dead time that is not stated, or are not one recording at all."""
    _, mask, truth = traffic = scene(data, "traffic")
    others = [scene(data, name)[2] for name in ("runner", "drop")]
    captures = {
        "Traffic": traffic,
        "Traffic, 2 frames of dead time": _filmed(truth[:40][np.arange(40) % 10 < 8], mask),
        "Traffic, every other snapshot dropped": _filmed(np.concatenate(np.split(truth, 6)[::2]), mask),
        "Traffic, snapshots in reverse order": _filmed(np.concatenate(np.split(truth, 6)[2::-1]), mask),
        "Traffic, Runner and Drop in one stack": _filmed(np.concatenate([truth[:8], *others]), mask),
        **{f"`lab/{path.name}`": _lab(data, path.stem) for path in sorted((data / "lab").glob("*.mat"))},
    }
    table = [
        [
            "recording",
            "`--separate`",
            "together",
            "gain",
            "least gain of a snapshot",
            "dip at the ends: alone, together",
        ]
    ]
    for name, (meas, mask, truth) in captures.items():
        if len(meas) == 1:
            continue
        results = [scitool.reconstruct(meas, mask, separate=each) for each in (True, False)]
        alone, together = (_frame_scores(each, truth, len(mask)) for each in results)
        dips = (f"{each[:, 1:-1].mean() - np.mean([each[1:, 0], each[:-1, -1]]):.2f}" for each in (alone, together))
        gains = (together - alone).mean(1)
        scores = f"{alone.mean():.2f}", f"{together.mean():.2f}", f"{gains.mean():+.2f}", f"{gains.min():+.2f}"
        table.append([name, *scores, ", ".join(dips)])
        if "vibration" in name:
            table.append(
                [
                    "the share of its displacement that is kept",
                    *(f"{_motion_kept(each, truth):.2f}" for each in results),
                    "",
                    "",
                    "",
                ]
            )
    return table


def cost(_data: Path, earlier: Path) -> Table:
    """Time the whole command on a long capture and find its peak memory, beside those of an `earlier` checkout."""
    runs = ("", earlier), ("--separate", None), ("", None)
    with tempfile.TemporaryDirectory() as folder:
        command(f"simulate --snapshots {_SNAPSHOTS} --format h5", folder=folder)
        line = "reconstruct raw.h5 --mask mask.h5 --device cpu --force"
        rounds = [[command(f"{line} {flag}", folder=folder, checkout=each) for flag, each in runs] for _ in range(2)]
    seconds, megabytes, _ = zip(*(min(each) for each in zip(*rounds, strict=True)), strict=True)
    return [
        ["", "6beac09", "`--separate`", "together", "together over 6beac09"],
        ["seconds", *(f"{each:.1f}" for each in seconds), f"{seconds[-1] / seconds[0]:.2f}"],
        ["peak MB", *(f"{each:.0f}" for each in megabytes), f"{megabytes[-1] / megabytes[0]:.2f}"],
    ]
