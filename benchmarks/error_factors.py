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
from scitool.core.arrays import Array, Floats
from scitool.methods import registry
from scitool.methods.learned.flips import Flipped
from scitool.methods.method import MethodOptions, Snapshot
from scitool.training.video.clips import load_clips
from scitool.training.video.examples import Examples, Rig

_EXAMPLES, _SIDE, _BLOCK = 24, 64, 8
_METHODS = (
    ("unrolled", "standard", None),
    ("unrolled", "fast", None),
    ("unrolled", "standard", "RGGB"),
    ("stformer", "standard", None),
)


def _examples(folder: Path, bayer: str | None) -> Iterator[tuple[Snapshot, Floats]]:
    clips = [piece for pieces in load_clips(folder, colour=bool(bayer)).values() for piece in pieces]
    sizes = {"batch_size": 1, "patch_side": _SIDE, "patch_multiple": 8, "side_multiple": 8}
    draw = Examples(clips=clips, rig=Rig(bayer=bayer), suited_start=True, lab_scenes=True, as_in_paper=False, **sizes)
    rng = np.random.default_rng(0)
    return (draw.example(8, _SIDE, rng) for _ in range(_EXAMPLES))


def block_means(squares: Array) -> Array:
    count, height, width = squares.shape[:3]
    return squares.reshape(count, height // _BLOCK, _BLOCK, width // _BLOCK, -1).mean((2, 4)).ravel()


def main() -> None:
    for bayer, group in itertools.groupby(sorted(_METHODS, key=lambda each: bool(each[2])), lambda each: each[2]):
        snapshots, truths = zip(*_examples(Path(sys.argv[1]), bayer), strict=True)
        for name, effort, _ in group:
            settings = registry.choose(name, MethodOptions(effort=effort), Camera(Masks(snapshots[0].mask, 8), bayer))
            solved = list(Flipped(settings.build(), False, 1.0).solve_all(snapshots))
            errors = np.concatenate([block_means((s.frames - t) ** 2) for s, t in zip(solved, truths, strict=True)])
            spreads = np.concatenate([block_means(np.square(each.uncertainty)) for each in solved])
            print(f'"{settings.files[0].stem}": {np.median((errors + 1e-9) / (spreads + 1e-10)):.3g},', flush=True)


if __name__ == "__main__":
    main()
