"""The images that a folder lacks, as the numbers in its names show. Those may be counters or time stamps."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import numpy as np

from scitool.core.arrays import Array

_TIME_UNIT = re.compile(r"\d[ _]?([mun]?s|sec|min)(?![a-z])")
_LEAST_EPOCH = 10**9  # No counter gets this far, and seconds since 1970 do.
_JITTER = Fraction(1, 4)  # Of a period.
_LEAST_TICKS = 8  # In a period. With fewer, a stamp's rounding looks like a gap.
_LONGEST_STAMPED_GAP = 10  # Periods. A longer step may be a pause, or a clock's digits carrying over.

Key = tuple[Fraction, ...]


@dataclass(frozen=True, eq=False)
class Gaps:
    """These are the gaps in a series of names. `doubt` is a warning where the names allow more than one reading."""

    exposure_numbers: Array | None = None
    found: str = ""  # A warning that names them.
    doubt: str = ""


def gaps_in(times: list[Key], files: list[Path]) -> Gaps:
    """Find the gaps among images, given the numbers of each one's name that change with time, in order."""
    if len(times) < 3:
        return Gaps()
    columns = [list(each) for each in zip(*times, strict=True)]
    rising = [each for each in columns if all(a < b for a, b in pairwise(each))]
    if not rising:
        return _among_several_counters(times, files)
    # Beside a time stamp, the counter is the whole number that moves least.
    rising.sort(key=lambda values: (any(each.denominator > 1 for each in values), values[-1] - values[0]))
    has_unit = len(rising) == 1 and bool(_TIME_UNIT.search(files[0].stem.lower()))
    steps = [_steps(each) for each in rising]
    may_be_stamps = has_unit or rising[0][0] >= _LEAST_EPOCH or bool(_in_seconds(rising[0]))
    counts = _periods_in(steps[0], may_be_stamps)
    if counts and max(counts) > 1:
        gap = next(index for index, count in enumerate(counts) if count > 1)
        found = (
            f"{files[0].parent} lacks {sum(counts) - len(counts)} of its numbered images, the first between "
            f"{files[gap].name} and {files[gap + 1].name}. The images after a gap keep their times."
        )
        if 2 * counts.count(1) < len(counts):
            found += " If the numbers are time stamps and none is missing, number the files 0, 1, 2 and so on."
        return Gaps(np.cumsum([0, *counts]), found)
    uneven = next((each for each in steps if not _are_even(each)), None)
    return Gaps(doubt=_doubt(files, uneven.index(max(uneven))) if uneven else "")


def _among_several_counters(times: list[Key], files: list[Path]) -> Gaps:
    """No one number orders names such as 12_59_58, so only steps of the last one can be compared."""
    if len({time[-1] for time in times}) * len({time[:-1] for time in times}) == len(times):
        return Gaps(
            doubt=f"{files[0].parent}: the names from {files[0].name} to {files[-1].name} have several counters, which "
            "are all read as time. If one counts channels or positions, keep each in a folder of its own."
        )
    steps = {n: b[-1] - a[-1] for n, (a, b) in enumerate(pairwise(times)) if a[:-1] == b[:-1]}
    if not steps or _are_even(list(steps.values())):
        return Gaps()
    return Gaps(doubt=_doubt(files, max(steps, key=steps.__getitem__)))


def _doubt(files: list[Path], place: int) -> str:
    return (
        f"{files[0].parent}: the numbers in the names rise unevenly, most from {files[place].name} to "
        f"{files[place + 1].name}. They may be time stamps, so no image is taken to be missing. If some are, later "
        "times and masks are wrong: name each file by its exposure's number alone."
    )


def _steps(values: list[Fraction]) -> list[Fraction]:
    return [later - earlier for earlier, later in pairwise(_in_seconds(values) or values)]


def _are_even(steps: list[Fraction]) -> bool:
    return max(steps) <= (1 + _JITTER) * min(steps)


def _periods_in(steps: list[Fraction], may_be_stamps: bool) -> list[int] | None:
    """Return how many exposures each step spans, or None if the numbers do not settle that."""
    least = min(steps)
    if not any(step % least for step in steps):
        is_clear = not may_be_stamps or 2 * steps.count(least) >= len(steps)
        return [int(step / least) for step in steps] if is_clear else None
    singles = [step for step in steps if step <= (1 + _JITTER) * least]
    period = sum(singles, Fraction()) / len(singles)
    ticks = period * math.lcm(*(step.denominator for step in steps))
    counts = [round(step / period) for step in steps]
    is_regular = all(abs(step / period - count) <= _JITTER for step, count in zip(steps, counts, strict=True))
    is_clear = ticks >= _LEAST_TICKS and 2 * len(singles) > len(steps) and max(counts) <= _LONGEST_STAMPED_GAP
    return counts if is_regular and is_clear else None


def _in_seconds(values: list[Fraction]) -> list[Fraction] | None:
    """Return times such as 125959 or 20240105125959 in seconds, or None if the numbers are not such times."""
    if all(len(str(each)) == len("20240105125959") for each in values):
        with suppress(ValueError):
            moments = [datetime.strptime(f"{each}Z", "%Y%m%d%H%M%S%z") for each in values]
            return [Fraction(each.timestamp()) for each in moments]
    if not all(10_000 <= each < 240_000 and each % 100 < 60 and each // 100 % 100 < 60 for each in values):
        return None
    return [each // 10_000 * 3600 + each // 100 % 100 * 60 + each % 100 for each in values]
