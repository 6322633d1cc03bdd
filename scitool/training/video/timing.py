"""How a run's exposures lie in time. Real captures have dead time, dropped snapshots, cuts and unrelated shots."""

from collections.abc import Callable

import numpy as np

from scitool.core.arrays import Floats, as_floats
from scitool.simulation.drawing import Rng, log_uniform

# Large jumps are rare here, since `cuts.py` keeps most of them from the network.
_KINDS = {"back to back": 0.74, "known gap": 0.13, "unknown gap": 0.07, "shuffled": 0.04, "cut": 0.02}
_STEP_SHARE = 0.08  # Of runs, in which the light changes from one snapshot to the next.


def draw_exposures(film: Callable[[int], Floats], count: int, frames: int, rng: Rng) -> tuple[Floats, list[float]]:
    """Return the frames of `count` snapshots, (count, frames, ...), and the gap that the network is told before each.

    `film(length)` makes that many consecutive frames of a new scene.
    """
    kind = list(_KINDS)[rng.choice(len(_KINDS), p=list(_KINDS.values()))] if count > 1 else "back to back"
    gaps = np.zeros(count, int)
    if kind.endswith("gap") and rng.random() < 0.12:
        gaps[rng.integers(1, count)] = frames  # One snapshot was dropped.
    elif kind.endswith("gap"):
        gaps[1:] = round(log_uniform(rng, 0.6, max(0.4 * frames, 1)))
    if kind == "cut":
        before = int(rng.integers(1, count))
        video = np.concatenate([film(before * frames), film((count - before) * frames)])
    else:
        video = film(count * frames + int(gaps.sum()))
    starts = frames * np.arange(count) + gaps.cumsum()
    truth = np.stack([video[start : start + frames] for start in (starts[::-1] if kind == "shuffled" else starts)])
    if count > 1 and rng.random() < _STEP_SHARE:
        truth = (truth.T * np.exp(rng.normal(0, log_uniform(rng, 0.005, 0.3), count))).T
    return as_floats(truth), [float(gap) if kind == "known gap" else 0.0 for gap in gaps]
