"""What a recording's time stamps show: its rate, the images that were dropped, and whether it is evenly spaced."""

from dataclasses import dataclass

import numpy as np

from scitool.core.arrays import Array

_STEP_TOLERANCE = 0.25  # Of a period. A step this close to a whole number of periods counts as that number.
_MIN_REGULAR_SHARE = 0.8  # Of the steps. With fewer whole ones, the camera had no steady rate.
_EVEN_TOLERANCE = 1e-4  # Of a period. This allows for times that were written with few digits.


@dataclass(frozen=True, eq=False)
class Cadence:
    """A cadence describes the spacing of a recording's images."""

    period_ms: float  # The usual time from one exposure to the next.
    exposure_numbers: Array  # Each image's place in the recording, from 0, counting those that were dropped.
    starts_ms: Array  # Each image's time, from the first one's.

    @property
    def is_even(self) -> bool:
        """This is true if every image lies a whole number of periods after the first."""
        return bool(np.abs(self.starts_ms / self.period_ms - self.exposure_numbers).max() <= _EVEN_TOLERANCE)


def cadence_of(times_ms: Array | None, exposure_numbers: Array | None = None) -> Cadence | None:
    """Analyse one series of time stamps. Return None if there are under two, or if they do not rise.

    Give `exposure_numbers` if the file itself counts its images. Otherwise a step of several periods is a drop.
    """
    if times_ms is None or len(times_ms) < 2 or not np.isfinite(times_ms).all():
        return None
    starts = np.asarray(times_ms - times_ms[0], float)
    steps = np.diff(starts)
    if steps.min() < 0 or not starts[-1]:
        return None
    counts = _periods_in(steps) if exposure_numbers is None else np.diff(exposure_numbers)
    each = steps / counts
    usual = _lower_median(each[each > 0])
    is_pause = each > 2 * usual
    is_pause[:-1] &= each[1:] >= (1 - _STEP_TOLERANCE) * usual  # A late stamp is made up for by the next one.
    period = steps[~is_pause].sum() / counts[~is_pause].sum()
    return Cadence(float(period), np.concatenate([[0], np.cumsum(counts)]), starts)


def _periods_in(steps: Array) -> Array:
    """Return how many exposures each step spans. A step that is no clear multiple of the usual one spans one."""
    usual = _lower_median(steps[steps > 0])
    usual = steps[np.abs(steps / usual - 1) <= _STEP_TOLERANCE].mean()  # Finer than the stamps' own resolution.
    ratios = steps / usual
    counts = np.round(ratios)
    is_whole = (counts >= 1) & (np.abs(ratios - counts) <= _STEP_TOLERANCE)
    if is_whole.mean() < _MIN_REGULAR_SHARE:
        return np.ones(len(steps), int)
    # An image that reached the computer late is followed by a short step, and a drop is not.
    is_whole[:-1] &= ratios[1:] >= 1 - _STEP_TOLERANCE
    # Three long steps of one length in a row are a change of rate.
    is_slower = (counts[:-2] > 1) & (counts[:-2] == counts[1:-1]) & (counts[:-2] == counts[2:])
    for offset in range(3):
        is_whole[offset : offset + len(is_slower)] &= ~is_slower
    return np.where(is_whole, counts, 1).astype(int)


def _lower_median(values: Array) -> float:
    return float(np.quantile(values, 0.5, method="lower"))


def without_rounding(times_ms: Array, resolution_ms: float, set_rate: float | None = None) -> Array:
    """Return evenly spaced times if the stamps differ from them by no more than the clock's resolution.

    `set_rate` is the header's, in images a second. It is used where the stamps agree with it.
    """
    if not (cadence := cadence_of(times_ms)):
        return times_ms
    starts, tolerance = cadence.starts_ms, 1.01 * resolution_ms
    # Where a period is only a few ticks, the steps alone do not show the drops: 2.5 ms is stored as 2 or 3.
    if set_rate and 1000 / set_rate >= resolution_ms:
        numbers = np.round(starts * set_rate / 1000)
        if _are_mostly_adjacent(numbers) and np.ptp(starts - numbers * 1000 / set_rate) <= tolerance:
            return numbers * (1000 / set_rate)
    for period in (set_rate and 1000 / set_rate, cadence.period_ms):
        if period and np.abs(cadence.starts_ms - cadence.exposure_numbers * period).max() <= 1.01 * resolution_ms:
            return cadence.exposure_numbers * period
    steps = np.diff(starts)
    if (usual := steps[steps <= steps.min() + tolerance].mean()) > 2 * resolution_ms:
        numbers = np.cumsum([0, *np.round(steps / usual)])
        even = numbers * (starts[-1] / numbers[-1])
        if _are_mostly_adjacent(numbers) and np.abs(starts - even).max() <= tolerance:
            return even
    return times_ms


def _are_mostly_adjacent(exposure_numbers: Array) -> bool:
    counts = np.diff(exposure_numbers)
    return bool(counts.min() == 1 == _lower_median(counts))


def frame_rate_of(times_ms: Array | None) -> float | None:
    """Return the usual number of images a second that one series of time stamps shows, if it shows any."""
    cadence = cadence_of(times_ms)
    return 1000 / cadence.period_ms if cadence else None
