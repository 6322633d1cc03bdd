"""How much of a known signal survives in the frames and in `trace`, by its size, duration and strength."""

import functools
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import scitool
from benchmarks.measure import Table
from scitool.camera.masks import seeded_mask
from scitool.core.arrays import Array
from scitool.simulation.drawing import clouds

_FRAMES, _SNAPSHOTS, _CELL, _CELLS = 8, 4, 32, 4  # The picture has 4x4 cells of 32 pixels, each with one disc.
_BACKGROUND, _PHOTONS_PER_LEVEL = 100, 3  # So that the background gives 300 photons in each open frame.
_WAYS = ("the default's frames", "`gap-tv`'s frames", "`trace`")


@dataclass(frozen=True)
class Signal:
    """A disc brightens once, or with a `period` it oscillates all the time."""

    diameter: float = 8  # In pixels.
    duration: int = 1  # In frames.
    strength: float = 0.5  # As a share of the background.
    period: float | None = None  # In frames.


# For each plot: the field that varies, its axis label, its values, and the signal otherwise.
SWEEPS: dict[str, tuple[str, str, tuple[float, ...], Signal]] = {
    "size": ("diameter", "diameter (pixels)", (2, 3, 5, 8, 13, 22), Signal()),
    "duration": ("duration", "duration (frames)", (1, 2, 4, 8), Signal()),
    "strength": ("strength", "strength (share of the background)", (0.05, 0.1, 0.2, 0.5, 1, 2), Signal()),
    "locked": ("strength", "amplitude (share of the background)", (0.02, 0.05, 0.1, 0.3), Signal(18, period=4)),
}


@functools.cache
def shares_kept(signal: Signal) -> dict[str, Array]:
    """Return, for each way of asking, the share of the signal that is found in each of 16 discs."""
    rng, side, times = np.random.default_rng(0), _CELL * _CELLS, np.arange(_FRAMES * _SNAPSHOTS)[:, None]
    rows, columns = np.mgrid[:side, :side]
    is_inside = np.hypot(rows % _CELL - _CELL / 2 + 0.3, columns % _CELL - _CELL / 2 + 0.4) < signal.diameter / 2
    labels = (rows // _CELL * _CELLS + columns // _CELL + 1) * is_inside
    starts = rng.integers(_FRAMES, 3 * _FRAMES - signal.duration, _CELLS**2)
    course = (times >= starts) & (times < starts + signal.duration)
    course = np.sin(2 * np.pi * (times + starts) / signal.period) if signal.period else course
    texture = _BACKGROUND * (1 + 0.12 * clouds((side, side), 12, rng) + 0.05 * clouds((side, side), 3, rng))
    truth = texture * (1 + signal.strength * course[:, labels - 1] * is_inside)
    mask = seeded_mask("binary", (_FRAMES, side, side), 0)
    meas = rng.poisson(scitool.simulate(truth, mask) * _PHOTONS_PER_LEVEL) / _PHOTONS_PER_LEVEL

    def means(frames: Array) -> Array:
        return np.column_stack([frames[:, labels == each].mean(1) for each in range(1, _CELLS**2 + 1)])

    with warnings.catch_warnings(action="ignore"):
        found = [means(scitool.reconstruct(meas, mask, method)) for method in ("auto", "gap-tv")]
        try:
            found.append(scitool.trace(meas, mask, labels)[0])
        except scitool.ScitoolError:  # The discs have too few pixels.
            found.append(np.full_like(found[0], np.nan))
    change = means(truth) - means(truth).mean(0)
    return {way: (each * change).sum(0) / np.square(change).sum(0) for way, each in zip(_WAYS, found, strict=True)}


def _sweep(name: str) -> dict[str, Array]:
    field, _, values, usual = SWEEPS[name]
    points = [shares_kept(replace(usual, **{field: value})) for value in values]  # type: ignore[arg-type]
    return {way: np.array([each[way] for each in points]) for way in _WAYS}


def table(_: Path) -> Table:
    """List the mean share that is kept, and its standard deviation among the discs."""
    rows = [["plot", "value", *_WAYS]]
    for name, (_field, _label, values, _usual) in SWEEPS.items():
        for value, *shares in zip(values, *_sweep(name).values(), strict=True):
            cells = (
                "too small" if np.isnan(each).any() else f"{each.mean():.0%} ± {each.std():.0%}" for each in shares
            )
            rows.append([name, f"{value:g}", *cells])
    return rows


def write_plots(folder: Path) -> None:
    """Draw each sweep as keeps-NAME.png."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    for name, (_, label, values, _usual) in SWEEPS.items():
        figure = Figure(figsize=(6, 3.1), layout="constrained")
        axes = figure.subplots()
        axes.axhline(1, color="0.6", linewidth=0.8)
        for (way, shares), marker in zip(_sweep(name).items(), "os^", strict=True):
            mean, spread = shares.mean(1), shares.std(1)
            axes.plot(values, mean, marker=marker, label=way.replace("`", ""))
            axes.fill_between(values, mean - spread, mean + spread, alpha=0.15)
        axes.set(xscale="log", xlabel=label, ylabel="share of the signal that is kept", ylim=(-0.05, 1.35))
        axes.set_xticks(values, [f"{each:g}" for each in values])
        axes.minorticks_off()
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(loc="outside upper center", ncols=len(_WAYS), frameon=False)
        figure.savefig(folder / f"keeps-{name}.png", dpi=100, metadata={"Software": None})
