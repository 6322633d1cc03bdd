"""Correcting a rig from its own capture. A correction is kept only when it clearly helps to predict left-out pixels."""

import itertools
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from scitool.calibration import faults as fitting
from scitool.calibration import gains as frame_gains
from scitool.calibration.alignment import Alignment
from scitool.calibration.bad_pixels import find_bad_pixels
from scitool.calibration.constant_sum import Changes
from scitool.calibration.faults import NOTABLE, Fault, Faults
from scitool.calibration.holdout import HoldoutValidator, Solver, is_clearly_better
from scitool.calibration.mask_fit import has_constant_sum
from scitool.calibration.matching import match_tiles
from scitool.calibration.order import true_first_frame
from scitool.calibration.sample import Sample, View, tile_grid
from scitool.camera.capture import Camera, Capture
from scitool.core.arrays import Array, as_floats

MIN_SIDE = 32
_WHOLE = 0.06  # Nearer than this to a whole pixel, interpolating would cost more than it mends.
_WIDER_SEARCH = (-0.04, -0.02, 0, 0.02, 0.04)  # Turns and growths to start from.
_REPEATS, _SAME_GAIN = 4, 0.08
_MOST_LEAK = 0.55  # Past this, most of the mask's detail does not show in the measurement.
_NOTABLE_DRIFT = 0.2  # Pixels, from a capture's start to its end.


@dataclass(frozen=True, kw_only=True)
class Findings:
    """These are the faults that self-calibration corrected, and those that it could only notice."""

    alignment: Alignment = field(default_factory=Alignment)
    gains: list[float] | None = None  # Of the frames, where all snapshots have the same. They are not corrected here.
    stray_light: float = 0.0
    hot_pixels: int = 0
    dead_pixels: int = 0
    first_frame: int = 0  # Which of the patterns seems to have come first.
    drift_px: float = 0.0  # From the first snapshot to the last, where that is notable.
    fits_weakly: bool = False

    def describe(self) -> list[str]:
        """List the corrections in words, for a report."""
        parts = self.alignment.describe()
        if self.stray_light:
            parts.append(f"stray light of {self.stray_light:.3g} counts taken off")
        counts = [f"{count} {kind}" for kind, count in (("hot", self.hot_pixels), ("dead", self.dead_pixels)) if count]
        noun = "pixel" if self.hot_pixels + self.dead_pixels == 1 else "pixels"
        return [*parts, f"{' and '.join(counts)} {noun} left out"] if counts else parts


def self_calibrate(capture: Capture, solve: Solver, shift: tuple[int, int], harder: bool) -> tuple[Capture, Findings]:
    """Return the capture with its rig's faults corrected, and what was found.

    `shift` is what the fit check found. Looking `harder` takes more snapshots and tiles, and tries larger turns.
    """
    if min(capture.raw.size) < MIN_SIDE:
        return capture, Findings()
    validator = HoldoutValidator(solve)
    grid, numbers = tile_grid(capture.raw.size, 6 if harder else 4), capture.sample(8 if harder else _REPEATS)
    cleaned, hot, dead = _without_bad_pixels(capture, numbers, validator)
    sample = Sample(cleaned, numbers, grid)
    gains = np.ones(capture.camera.masks.frames)
    if shows_little := has_constant_sum(capture.camera.masks.of(0), capture.camera):
        # The other faults are fitted to the detail of sum(M).
        faults = Faults(Changes(cleaned).alignment(shift) if len(capture) > 1 else Alignment(*shift), gains)
    else:
        start = Faults(_first_alignment(sample, shift, harder), gains)
        faults = _confirmed(sample, fitting.fit(sample, start, _possible(sample)), validator)

    plain = faults.without(Fault.GAINS).views(sample)
    each_gains = np.array([frame_gains.gains_in(view, capture.camera) for view in plain])
    gains = np.where(np.median(each_gains, 0) == 1, 1, each_gains.mean(0))
    do_gains_repeat = capture.camera.masks.is_fixed and _repeat(each_gains)

    corrected = _corrected(capture, faults)
    if corrected is capture:
        corrected = cleaned
    else:  # A misplaced mask hides most bad pixels.
        corrected, hot, dead = _without_bad_pixels(corrected, numbers, validator)
    views = list(map(_with_gains, plain, each_gains))[:_REPEATS]
    return corrected, Findings(
        alignment=faults.alignment,
        gains=gains.round(3).tolist() if do_gains_repeat else None,
        stray_light=faults.offset,
        hot_pixels=hot,
        dead_pixels=dead,
        first_frame=true_first_frame(views, solve) if capture.camera.masks.is_fixed else 0,
        drift_px=0.0 if shows_little else _drift(sample, faults, validator),
        fits_weakly=faults.alignment.leak > _MOST_LEAK,
    )


def _possible(sample: Sample) -> set[Fault]:
    return set(Fault) if 2 < sample.camera.masks.frames <= frame_gains.MAX_FRAMES else set(Fault) - {Fault.GAINS}


def _with_gains(view: View, gains: Array) -> View:
    return replace(view, mask=view.mask * as_floats(gains)[:, None, None])


def _repeat(each_gains: Array) -> bool:
    usual = np.median(each_gains, 0)
    is_same = np.abs(each_gains - usual).max(1) < np.maximum(_SAME_GAIN, 0.3 * np.abs(usual - 1).max())
    return bool(is_same.all() and np.any(usual != 1))


def _first_alignment(sample: Sample, shift: tuple[int, int], harder: bool) -> Alignment:
    guess = Alignment(*shift)
    wider = itertools.product(_WIDER_SEARCH, _WIDER_SEARCH) if harder else ()
    guesses = [guess, *(replace(guess, turn=turn, growth=growth) for turn, growth in wider)]
    found, _ = max((match_tiles(sample, each) for each in guesses), key=lambda match: match[1])
    return guess if found.farthest(sample.size, guess) < 0.3 else found


def _confirmed(sample: Sample, estimate: Faults, validator: HoldoutValidator) -> Faults:
    """Keep only the faults without which hidden pixels are predicted clearly worse, and fit those again."""
    faults, kept = estimate, set(Fault)
    if fitting.sizes(faults, sample)[Fault.GEOMETRY] > NOTABLE[Fault.GEOMETRY]:
        faults = _snapped(faults, sample)
        if faults is estimate:
            faults = fitting.with_best_kernel(sample, faults, _possible(sample))
    free = set(Fault) if _snapped(faults, sample) is faults else set(Fault) - {Fault.GEOMETRY}
    for fault in reversed(Fault):
        size = fitting.sizes(faults, sample)[fault] if fault != Fault.OFFSET or faults.offset > 0 else 0
        if size <= NOTABLE[fault]:
            kept.discard(fault)
    faults = fitting.fit(sample, faults.without(*set(Fault) - kept), kept & free)
    # Gains are only allowed for here, so that they are not taken for something else.
    for fault in [each for each in reversed(Fault) if each in kept - {Fault.GAINS}]:
        rival = fitting.fit(sample, faults.without(fault), kept & free - {fault, Fault.GEOMETRY}, rounds=2)
        if not is_clearly_better(validator.errors(faults.views(sample)), validator.errors(rival.views(sample))):
            kept.discard(fault)
            faults = fitting.fit(sample, rival, kept & free, rounds=2)
    if kept & {Fault.BLUR, Fault.LEAK}:
        # Both bring light to pixels that never open. If those hold junk, the fit and all its rivals run away together.
        plain = faults.without(*set(Fault) - {Fault.GEOMETRY})
        if is_clearly_better(validator.errors(plain.views(sample)), validator.errors(faults.views(sample))):
            faults = plain
    return (
        faults
        if Fault.GEOMETRY in kept
        else replace(faults, alignment=replace(faults.alignment, kernel=0, clips=False))
    )


def _snapped(faults: Faults, sample: Sample) -> Faults:
    """Round the geometry to a shift by whole pixels, if it is very near one."""
    whole = replace(
        faults.without(Fault.GEOMETRY).alignment,
        rows=round(faults.alignment.rows),
        columns=round(faults.alignment.columns),
    )
    return replace(faults, alignment=whole) if faults.alignment.farthest(sample.size, whole) < _WHOLE else faults


def _corrected(capture: Capture, faults: Faults) -> Capture:
    camera = corrected_camera(capture.camera, faults.alignment, faults.offset)
    return capture if camera is capture.camera else replace(capture, camera=camera)


def corrected_camera(camera: Camera, alignment: Alignment, stray_light: float) -> Camera:
    """Return the camera with its mask moved, and with stray light added to its dark frame."""
    if alignment == Alignment() and not stray_light:
        return camera
    dark = camera.dark + stray_light * (1 if camera.flat is None else camera.flat) if stray_light else camera.dark
    return replace(camera, masks=camera.masks.with_patterns(alignment.move(camera.masks.patterns)), dark=dark)


def _without_bad_pixels(capture: Capture, numbers: list[int], validator: HoldoutValidator) -> tuple[Capture, int, int]:
    """Leave out hot and dead pixels if that helps to predict their neighbours, and return how many of each."""
    hot, dead = find_bad_pixels(capture, numbers)
    if not (bad := hot | dead).any():
        return capture, 0, 0
    known = capture.camera.dead
    cleaned = replace(capture, camera=replace(capture.camera, dead=bad if known is None else bad | known))
    step = 2 if capture.camera.bayer else 1
    beside = (np.roll(bad, step, 0) | np.roll(bad, step, 1)) & ~bad
    # Only the rows and columns near some of them need solving.
    some = np.zeros(bad.shape, np.uint8)
    some[tuple(np.argwhere(bad)[:: 1 + int(bad.sum()) // 16].T)] = 1
    grid = tuple(np.flatnonzero(_dilate_to_bayer_cells(some.max(axis))) for axis in (1, 0))
    with_them, without = (Sample(each, numbers[:2], grid) for each in (capture, cleaned))  # type: ignore[arg-type]
    before, after = (
        each.unit * validator.errors(each.views(Alignment()), beside[np.ix_(*grid)]) for each in (with_them, without)
    )
    is_better = is_clearly_better(after / without.unit, before / without.unit, sure=0)
    return (cleaned, int(hot.sum()), int(dead.sum())) if is_better else (capture, 0, 0)


def _dilate_to_bayer_cells(marks: Array) -> Array:
    """Widen marked rows or columns by four Bayer cells each way."""
    cells = np.resize(np.append(marks, False), (len(marks) + 1) // 2 * 2).reshape(-1, 2).any(1)
    return cv2.dilate(np.array(cells, np.uint8), np.ones(9)).repeat(2)[: len(marks)]


def _drift(sample: Sample, faults: Faults, validator: HoldoutValidator) -> float:
    """Return how many pixels the mask moves from the first snapshot to the last, or 0 if one alignment fits both."""
    if len(sample.capture) < _REPEATS:
        return 0.0
    ends = [replace(sample, numbers=[number]) for number in (sample.numbers[0], sample.numbers[-1])]
    own = []
    for end in ends:
        matched, _ = match_tiles(end, faults.alignment)
        is_near = matched.farthest(end.size, faults.alignment) < 0.3
        start = faults if is_near else replace(faults, alignment=matched)
        own.append(fitting.fit(end, start, _possible(sample) & {Fault.GEOMETRY, Fault.GAINS}, rounds=2))
    distance = own[0].alignment.farthest(sample.size, own[1].alignment)
    if distance < _NOTABLE_DRIFT:
        return 0.0
    for end, mine, other in zip(ends, own, reversed(own), strict=True):
        swapped = replace(mine, alignment=other.alignment)
        if not is_clearly_better(validator.errors(mine.views(end)), validator.errors(swapped.views(end))):
            return 0.0
    return round(distance, 2)
