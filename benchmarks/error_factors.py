"""Fit the factors that turn the spread of flips into an uncertainty, on training clips and generated lab scenes.

Run `python -m benchmarks.error_factors CLIPS`, and put what it prints in `scitool/methods/learned/settings.py`.
"""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scitool.camera.capture import Camera
from scitool.camera.coding import Masks
from scitool.core.arrays import Floats
from scitool.methods import registry
from scitool.methods.learned.flips import Flipped
from scitool.methods.learned.uncertainty import smoothed
from scitool.methods.method import MethodOptions, Snapshot
from scitool.training.video.clips import load_clips
from scitool.training.video.examples import Examples, Rig

_EXAMPLES, _SIDE = 24, 64
_COVERED = 0.94  # By two deviations, in the median example, before the hidden pixels raise the uncertainty.
_METHODS = (
    ("unrolled", "standard", None),
    ("unrolled", "fast", None),
    ("unrolled", "standard", "RGGB"),
    ("stformer", "standard", None),
)


def _examples(folder: Path, bayer: str | None) -> Iterator[tuple[Snapshot, Floats]]:
    clips = [piece for pieces in load_clips(folder, colour=bool(bayer)).values() for piece in pieces]
    sizes = {"batch_size": 1, "patch_side": _SIDE, "patch_multiple": 8, "side_multiple": 8}
    kinds = {"suited_start": True, "lab_scenes": True, "as_in_paper": False, "joins_snapshots": False}
    draw = Examples(clips=clips, rig=Rig(bayer=bayer), **sizes, **kinds)
    rng = np.random.default_rng(0)
    return ((run.snapshots[0], truth[0]) for run, truth in (draw.example(1, 8, _SIDE, rng) for _ in range(_EXAMPLES)))


def main() -> None:
    for bayer, group in itertools.groupby(sorted(_METHODS, key=lambda each: bool(each[2])), lambda each: each[2]):
        snapshots, truths = zip(*_examples(Path(sys.argv[1]), bayer), strict=True)
        for name, effort, _ in group:
            settings = registry.choose(name, MethodOptions(effort=effort), Camera(Masks(snapshots[0].mask, 8), bayer))
            solved = Flipped(settings.build(), averages=False, error_factor=None).solve_with_spread(snapshots)
            factors = [
                np.quantile(np.square(each.frames - truth) / (4 * smoothed(each.variance) + 1e-12), _COVERED)
                for each, truth in zip(solved, truths, strict=True)
            ]
            print(f'"{settings.files[0].stem}": {np.median(factors):.3g},', flush=True)


if __name__ == "__main__":
    main()
