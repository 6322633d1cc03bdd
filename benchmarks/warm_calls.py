"""Print two times, in seconds, of warm calls on `capture.npz`. `start.py` runs this with each checkout's scitool."""

import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

import scitool
from benchmarks.baseline import scikit_image_gap_tv


def main(measure: str) -> None:
    meas, mask = np.load("capture.npz").values()
    solve = partial(scitool.reconstruct, mask=mask, device="cpu", align=False)
    if measure == "busy":
        print(*_beside_a_busy_process(partial(solve, meas[0])))
    else:
        own = meas if measure == "gap-tv on all" else meas[:1]
        loop, gap_tv = _best(partial(scikit_image_gap_tv, meas[0] / 255, mask), partial(solve, own, method="gap-tv"))
        print(loop, gap_tv / len(own))


def _best(slow: Callable[[], object], quick: Callable[[], object]) -> tuple[float, float]:
    rounds = [(timeit.timeit(slow, number=1), min(timeit.repeat(quick, number=1, repeat=15))) for _ in range(4)]
    return min(each for each, _ in rounds), min(each for _, each in rounds)


def _beside_a_busy_process(solve: Callable[[], object]) -> tuple[float, float]:
    """The median time with the other process, and that without it."""
    solve()
    busy, idle = [], []
    for _ in range(3):
        idle += timeit.repeat(solve, number=1, repeat=3)
        with subprocess.Popen(
            [sys.executable, "-c", "print(flush=True)\nwhile True: pass"], stdout=subprocess.PIPE
        ) as other:
            try:
                other.stdout.readline()
                busy += timeit.repeat(solve, number=1, repeat=3)
            finally:
                other.kill()
    return statistics.median(busy), statistics.median(idle)


if __name__ == "__main__":
    main(sys.argv[1])
