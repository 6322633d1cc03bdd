"""A grid of simulated captures, each held to rules that need no tuning.

Every mask family meets every scene at three light levels. The frame count, colour and a third method change from
one pair to the next, since the whole product would take hours.
"""

import itertools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import scitool
from benchmarks.measure import Table
from scitool.camera import masks
from scitool.core.arrays import Floats, as_floats
from scitool.simulation.drawing import clouds
from scitool.simulation.lab_scenes import lab_scene
from scitool.simulation.scene import generated_scene

Shape = tuple[int, int, int]

WHITE = 255
PHOTONS = (None, 1000, 50)  # At white, in one frame. The first is no noise.
MASKS: dict[str, Callable[[Shape, np.random.Generator], Floats]] = {
    "random": masks.binary_mask,
    "random, a quarter open": partial(masks.binary_mask, density=0.25),
    "shifted": masks.shifted_mask,
    "blurred": lambda shape, rng: masks.blur_mask(masks.binary_mask(shape, rng, feature=2), sigma=0.6, leak=0.05),
    "half of the frames": lambda shape, rng: masks.constant_sum_mask(shape, rng, shape[0] // 2),
    "Hadamard": masks.hadamard_mask,
    "one frame": partial(masks.run_mask, open_frames=1),
    "a run of frames": partial(masks.run_mask, open_frames=3),
}
SCENES = ("wheel", "texture", "particles", "flash", "cells")
_RIGS = ((8, None), (4, None), (8, "GRBG"), (16, None), (8, None), (4, "RGGB"), (8, None))  # Frames, and Bayer order.
_SIDE = 96
_MOST_COST_DB, _TIE_DB, _COVERAGE = 0.3, 0.1, (0.85, 0.99)


@dataclass(frozen=True)
class Case:
    """A case is one scene through one rig."""

    mask: str
    scene: str
    frames: int = 8
    bayer: str | None = None
    methods: tuple[str, ...] = ("gap-tv", "unrolled")
    side: int = _SIDE

    def __str__(self) -> str:
        return f"{self.scene}, mask {self.mask}, {self.frames} frames{', Bayer' if self.bayer else ''}"


@dataclass(frozen=True)
class Check:
    """A check is one rule applied once. `excess` is how far the `value` is outside the rule, or below 0 if inside."""

    rule: str
    where: str
    value: str
    excess: float


def _truth(case: Case) -> Floats:
    size, is_colour = (case.side, case.side), bool(case.bayer)
    if case.scene == "wheel":
        return generated_scene(case.frames, size, is_colour, 0).read()
    if case.scene != "texture":
        return lab_scene(case.scene, case.frames, size, is_colour, 0).read()
    rng = np.random.default_rng(0)
    picture = 120 + sum(height * clouds(size, grain, rng) for height, grain in ((28, 24), (16, 7), (6, 2.5)))
    moves = (np.array([[1, 0, 0.7 * time], [0, 1, 0.3 * time]]) for time in range(case.frames))
    frames = as_floats(
        [cv2.warpAffine(picture, each, size, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT) for each in moves]
    )
    return as_floats((frames[..., None] * (1.0, 0.9, 0.7) if is_colour else frames).clip(0, WHITE))


def checks_of(case: Case, photon_counts: tuple[int | None, ...] = PHOTONS) -> Iterator[Check]:
    """Apply every rule to one case, from the brightest light to the dimmest."""
    truth, rng = _truth(case), np.random.default_rng(1)
    mask = MASKS[case.mask]((case.frames, case.side, case.side), rng)
    clean, brighter = scitool.simulate(truth, mask, bayer=case.bayer), {}

    def psnr(frames: Floats) -> float:
        return scitool.evaluate(frames, truth, peak=WHITE)["psnr"]

    for photons in photon_counts:
        meas = rng.poisson(clean * photons / WHITE) * WHITE / photons if photons else clean
        told: dict[str, dict[str, Any]] = {"noise": {"noise": float(np.std(meas - clean))}, "white": {"peak": WHITE}}
        where, scores = f"{case}, {f'{photons} photons' if photons else 'no noise'}", {}
        for method in case.methods:
            with warnings.catch_warnings(record=True, action="always") as said:
                result = scitool.solve(meas, mask, method, bayer=case.bayer, uncertainty=method == "unrolled")
            score = scores[method] = psnr(result.frames)
            named = f"`{method}`: {where}"
            for rule in told if method == "gap-tv" else ["noise"]:  # The other methods need no white value.
                with warnings.catch_warnings(action="ignore"):
                    cost = psnr(scitool.reconstruct(meas, mask, method, bayer=case.bayer, **told[rule])) - score
                yield Check(rule, named, f"{cost:.2f} dB", cost - _MOST_COST_DB)
            if method in brighter:
                rise = score - brighter[method]
                yield Check("light", named, f"{rise:+.2f} dB", rise - _TIE_DB)
            if method == "gap-tv":
                found = result.corrections + [str(each.message) for each in said]
                yield Check("clean", where, "; ".join(found) or "nothing found", len(found) - 0.5)
            if result.uncertainty is not None:
                within = float(np.mean(np.abs(result.frames - truth) <= 2 * result.uncertainty))
                yield Check("too narrow", where, f"{within:.1%}", _COVERAGE[0] - within)
                yield Check("too wide", where, f"{within:.1%}", within - _COVERAGE[1])
        lead, brighter = scores["unrolled"] - scores["gap-tv"], scores
        yield Check("default", where, f"{lead:+.2f} dB", -lead - _TIE_DB)


RULES = {
    "noise": "estimating the noise costs at most 0.3 dB against being told it",
    "white": "estimating white costs `gap-tv` at most 0.3 dB",
    "default": "the default is not under `gap-tv`",
    "light": "more noise does not score higher",
    "clean": "a clean capture gets no correction and no warning",
    "too narrow": "two deviations cover at least 85% of the errors",
    "too wide": "two deviations cover at most 99%",
}


def cases() -> Iterator[Case]:
    """Yield every pair of a mask family and a scene."""
    for number, (mask, scene) in enumerate(itertools.product(MASKS, SCENES)):
        frames, bayer = _RIGS[number % len(_RIGS)]
        others = ("stformer",) if number % 9 == 0 else ("sparse",) if number % 20 == 2 else ()
        yield Case(mask, scene, frames, bayer, (*Case.methods, *others))


def grid(_: Path) -> Table:
    """Count the checks that pass each rule, and name the one that comes out worst."""
    checks = [check for case in cases() for check in checks_of(case)]
    table = [["rule", "checks passed", "worst", "where"]]
    for key, rule in RULES.items():
        own = [each for each in checks if each.rule == key]
        worst = max(own, key=lambda each: each.excess)
        passed = sum(each.excess <= 0 for each in own)
        table.append([rule, f"{passed} of {len(own)}", worst.value, worst.where])
    return table
