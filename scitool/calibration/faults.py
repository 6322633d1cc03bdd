"""The faults of a rig that change its mask or add light, fitted together by Gauss-Newton steps."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import Enum

import cv2
import numpy as np

from scitool.calibration.alignment import KERNELS, Alignment
from scitool.calibration.sample import Sample, View
from scitool.calibration.still_fit import StillFit, least_squares, products, with_even_gains
from scitool.core.arrays import Array, Floats, as_floats

_MAX_ROUNDS = 8
_NUDGE = 0.125  # Pixels. OpenCV places its samples in 32nds.
_LONGEST_STEP = 0.5  # Pixels.
_BOUNDS = {"sharpen_rows": (-0.33, 0.6), "sharpen_columns": (-0.33, 0.6), "leak": (0, 0.8)}
_LEAST_GAIN = 0.05


class Fault(Enum):
    """A fault is one kind of drift. Its value names the fields of `Alignment` or `Faults` that describe it."""

    GEOMETRY = ("rows", "columns", "turn", "growth", "stretch", "shear")
    BLUR = ("sharpen_rows", "sharpen_columns")
    LEAK = ("leak",)
    OFFSET = ("offset",)
    GAINS = ("gains",)


# Faults smaller than these cost nothing that can be seen. They are in the units of `sizes`.
NOTABLE = {Fault.GEOMETRY: 0.04, Fault.BLUR: 0.015, Fault.LEAK: 0.01, Fault.OFFSET: 0.02, Fault.GAINS: 0.03}


@dataclass(frozen=True)
class Faults:
    """These are the estimated sizes of all the faults."""

    alignment: Alignment
    gains: Array  # Of each frame. The median is 1.
    offset: float = 0.0  # Stray light that bypasses the mask, in the measurement's units.

    def without(self, *faults: Fault) -> "Faults":
        """Return a copy in which these faults are absent."""
        cleared = {name: 0.0 for fault in faults for name in fault.value if hasattr(self.alignment, name)}
        return Faults(
            replace(self.alignment, **cleared),  # type: ignore[arg-type]
            np.ones_like(self.gains) if Fault.GAINS in faults else self.gains,
            0.0 if Fault.OFFSET in faults else self.offset,
        )

    def views(self, sample: Sample) -> list[View]:
        """Return the sample's views with these faults corrected, and with the gains in their masks."""
        gains = as_floats(self.gains)[:, None, None]
        return [replace(view, mask=view.mask * gains) for view in sample.views(self.alignment, self.offset)]


def fit(sample: Sample, start: Faults, free: Collection[Fault], rounds: int = _MAX_ROUNDS) -> Faults:
    """Fit the `free` faults to the sample, from `start`. The others stay as they are."""
    faults, order = start, [fault for fault in Fault if fault in free]
    for _ in range(rounds if order else 0):
        sums = np.zeros(())
        views = sample.views(faults.alignment, faults.offset)
        slopes = _slopes(sample, faults) if Fault.GEOMETRY in order else [()] * len(views)
        for view, slope in zip(views, slopes, strict=True):
            still = StillFit(view, faults.gains, sample.camera)
            terms = [term for fault in order for term in _terms(fault, still, view, slope, sample)]
            sums = sums + products(still.weighted(terms))
        if Fault.GAINS in order:
            sums = with_even_gains(sums, faults.gains)
        before, faults = faults, _stepped(faults, order, iter(least_squares(sums)), sample)
        if all(size < NOTABLE[fault] / 3 for fault, size in _sizes(faults, before, sample).items()):
            break
    return faults


def with_best_kernel(sample: Sample, faults: Faults, free: Collection[Fault]) -> Faults:
    """Fit the faults again with each way of interpolating the mask, and return the best fit."""

    def misfit(each: Faults) -> float:
        views = sample.views(each.alignment, each.offset)
        return sum(StillFit(view, each.gains, sample.camera).loss for view in views)

    starts = (replace(faults, alignment=replace(faults.alignment, kernel=n)) for n in range(len(KERNELS)))
    fitted = [fit(sample, start, free, rounds=3) for start in starts]
    clipped = (replace(each, alignment=replace(each.alignment, clips=True)) for each in fitted[:2])
    return min(fitted + [fit(sample, start, free, rounds=2) for start in clipped], key=misfit)


def sizes(faults: Faults, sample: Sample) -> dict[Fault, float]:
    """Return each fault's size: in pixels for the geometry, and otherwise as a share of the light."""
    return _sizes(faults, faults.without(*Fault), sample)


def _sizes(faults: Faults, other: Faults, sample: Sample) -> dict[Fault, float]:
    def gap(fault: Fault) -> float:
        return max(abs(getattr(faults.alignment, name) - getattr(other.alignment, name)) for name in fault.value)

    return {
        Fault.GEOMETRY: faults.alignment.farthest(sample.size, other.alignment),
        Fault.BLUR: gap(Fault.BLUR),
        Fault.LEAK: gap(Fault.LEAK),
        Fault.OFFSET: abs(faults.offset - other.offset) / sample.level,
        Fault.GAINS: float(np.abs(faults.gains - other.gains).max()),
    }


def _slopes(sample: Sample, faults: Faults) -> list[tuple[Floats, ...]]:
    """Return, for each view, how sum(M) changes as the mask moves down, and as it moves right."""

    at = replace(faults.alignment, clips=False)

    def of(number: int) -> tuple[Floats, ...]:
        light = as_floats(np.einsum("b,bhw->hw", as_floats(faults.gains), sample.patterns(number)))[None]

        def slope(name: str) -> Floats:
            places = (getattr(at, name) + _NUDGE, getattr(at, name) - _NUDGE)
            ahead, behind = (replace(at, **{name: place}).move(light, sample.grid)[0] for place in places)
            return as_floats((ahead - behind) / (2 * _NUDGE) * (ahead != 0) * (behind != 0))

        return slope("rows"), slope("columns")

    return [of(0)] * len(sample.numbers) if sample.camera.masks.is_fixed else list(map(of, sample.numbers))


def _terms(fault: Fault, still: StillFit, view: View, slopes: tuple[Floats, ...], sample: Sample) -> list[Floats]:
    if fault == Fault.OFFSET:
        return [still.of_offset()]
    if fault == Fault.GAINS:
        return [still.of_light(pattern) for pattern in view.mask]
    if fault == Fault.LEAK:
        return [still.of_light(len(view.mask) * view.mask.max() - still.light)]
    if fault == Fault.BLUR:
        taps = as_floats([[-1, 2, -1]])
        return [still.of_light(as_floats(cv2.filter2D(still.light, -1, each))) for each in (taps.T, taps)]
    down, across = (
        as_floats(places - (side - 1) / 2) for places, side in zip(np.ix_(*sample.grid), sample.size, strict=True)
    )
    by_rows, by_columns = map(still.of_light, slopes)
    moves = (Alignment(**{name: 1}).displacement(down, across) for name in fault.value)  # type: ignore[arg-type]
    return [by_rows * rows + by_columns * columns for rows, columns in moves]


def _stepped(faults: Faults, order: list[Fault], steps: Iterator[float], sample: Sample) -> Faults:
    alignment, gains, offset = faults.alignment, faults.gains, faults.offset
    for fault in order:
        if fault == Fault.GAINS:
            gains = np.maximum(gains + [next(steps) for _ in gains], _LEAST_GAIN)
            gains = gains / np.median(gains)
        elif fault == Fault.OFFSET:
            offset += sample.unit * next(steps)
        else:
            step = {name: float(next(steps)) for name in fault.value}
            share = _LONGEST_STEP / max(Alignment(**step).farthest(sample.size), _LONGEST_STEP)  # type: ignore[arg-type]
            for name, change in step.items():
                value = np.clip(getattr(alignment, name) + share * change, *_BOUNDS.get(name, (-np.inf, np.inf)))
                alignment = replace(alignment, **{name: float(value)})  # type: ignore[arg-type]
    return Faults(alignment, gains, offset)
