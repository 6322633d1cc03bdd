"""The positions of spots in frames, as trackpy's `link` takes them."""

import csv
from pathlib import Path

import cv2
import numpy as np

from scitool.camera.bayer import to_gray
from scitool.camera.stack import Stack
from scitool.core.arrays import Array, Floats, as_floats

_BACKGROUND_CELL = 8  # Pixels. The background is a median over five of these each way.
_FAINTEST, _SURE = 0.25, 6  # A spot's height: over that of a typical one, and in standard deviations.
_OVER_MEASUREMENT_NOISE = 4
_WIDEST = 6.0  # Sigma, in pixels.


def find_spots(frames: Floats, measurement_noise: float = 0.0) -> Array:
    """Return a row of (frame, x, y, mass) for each spot in one snapshot. A pixel's centre is at whole numbers."""
    excess = frames - _background(frames)
    excess *= 1 if np.sum(excess.astype(float) ** 3) >= 0 else -1
    noise = 1.4826 * float(np.median(np.abs(excess[:, ::2, ::2])))
    # A prior turns noise into a clean background with a few bumps, so the frames' own spread is not enough.
    least = max(_SURE * noise, _OVER_MEASUREMENT_NOISE * measurement_noise)
    is_peak = np.array([frame >= cv2.dilate(frame, np.ones((3, 3))) for frame in excess]) & (excess > least)
    heights = excess[is_peak]
    typical = float(np.sum(heights.astype(float) ** 3) / (np.sum(heights.astype(float) ** 2) or 1))
    frame, row, column = np.nonzero(is_peak & (excess > _FAINTEST * typical))
    # A Gaussian is a parabola in the logarithm, so three values each way give its centre and width.
    logs = np.log(np.pad(excess, ((0, 0), (1, 1), (1, 1)), "reflect").clip(1e-3 * typical + 1e-30))
    peak = logs[frame, row + 1, column + 1]
    offsets, mass = [], 2 * np.pi * np.exp(peak)
    for down, across in ((0, 1), (1, 0)):
        before, after = (logs[frame, row + 1 + step * down, column + 1 + step * across] for step in (-1, 1))
        variance = 1 / np.maximum(2 * peak - before - after, _WIDEST**-2)
        offsets.append(((after - before) / 2 * variance).clip(-0.5, 0.5))
        mass = mass * np.sqrt(variance) * np.exp(offsets[-1] ** 2 / variance / 2)
    return np.column_stack([frame, column + offsets[0], row + offsets[1], mass])


def _background(frames: Floats) -> Array:
    height, width = frames.shape[1:]
    cells = max(width // _BACKGROUND_CELL, 1), max(height // _BACKGROUND_CELL, 1)
    small = cv2.resize(as_floats(np.median(frames, 0)), cells, interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.resize(cv2.medianBlur(small, 5), (width, height))


def write_positions(path: Path, frames: Stack, per_snapshot: int, first_snapshot: int, noise: float) -> None:
    """Write the spots of all frames as CSV, counting frames from the capture's first. `noise` is the measurement's."""
    with path.open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["frame", "x", "y", "mass"])
        for start in range(0, len(frames), per_snapshot):
            snapshot, first = frames.read(start, start + per_snapshot), start + first_snapshot * per_snapshot
            for frame, x, y, mass in find_spots(to_gray(snapshot) if frames.is_colour else snapshot, noise):
                table.writerow([first + int(frame), f"{x:.3f}", f"{y:.3f}", f"{mass:.6g}"])
