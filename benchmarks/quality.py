"""PSNR on the field's scenes, and on rigs that published weights cannot serve."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import scitool
from benchmarks.measure import Table, command
from scitool.camera.bayer import to_gray
from scitool.camera.masks import constant_sum_mask, hadamard_mask, run_mask, seeded_mask
from scitool.core.arrays import Floats

SCENES = ("traffic", "runner", "drop")
_PUBLISHED = {  # Table I of the STFormer paper.
    "GAP-TV": (20.89, 28.52, 34.63),
    "PnP-FastDVDnet": (27.95, 36.29, 41.82),
    "DeSCI": (28.71, 38.48, 43.10),
    "STFormer-S": (29.19, 39.00, 42.84),
    "STFormer-B": (32.15, 42.64, 45.08),
}
_SIDE = 256
LAB_WHITE = 4095

Capture = tuple[Floats, Floats, Floats]


def scene(data: Path, name: str) -> Capture:
    """The snapshots that have truth, the mask and the truth."""
    (path,) = (each for each in (data / "benchmark").glob("*.mat") if name in each.name.lower())
    meas, mask, truth = (scitool.load(path, role) for role in ("measurement", "mask", "frames"))
    return meas[: len(truth) // len(mask)], mask, truth


def _compare(scenes: Path, *methods: str, flags: str = "") -> dict[str, Any]:
    line = " ".join(["compare --json", flags, *(f"--method {method}" for method in methods)])
    return json.loads(command(line, scenes, folder=str(Path(__file__).parents[1])).output)


def benchmark_scenes(data: Path) -> Table:
    def row(label: str, method: str, compared: dict[str, Any]) -> list[str]:
        own = [each for each in compared["results"] if each["method"] == method]
        psnr = [each["psnr"] for name in SCENES for each in own if name in each["scene"].lower()]
        mean = compared["mean"][method]
        return [label, *(f"{each:.2f}" for each in (*psnr, mean["psnr"])), f"{mean['ssim']:.3f}"]

    baseline, methods = "benchmarks.baseline:scikit_image_gap_tv", ("unrolled", "stformer")
    alone = _compare(data / "benchmark", "gap-tv", *methods, flags="--separate")
    together = _compare(data / "benchmark", *methods)
    return [
        ["method", *map(str.title, SCENES), "mean PSNR", "mean SSIM"],
        *(row(f"`{method}`, adjacent snapshots together", method, together) for method in methods),
        *(row(f"`{method} --separate`", method, alone) for method in methods),
        row("`gap-tv`", "gap-tv", alone),
        row("scikit-image GAP-TV", baseline, _compare(data / "benchmark", baseline, flags="--peak 255")),
        *(
            [f"{name}, published", *(f"{each:.2f}" for each in (*psnr, np.mean(psnr))), ""]
            for name, psnr in _PUBLISHED.items()
        ),
    ]


def lab_scenes(data: Path) -> Table:
    """With nothing told to the methods, and scored at the files' white."""
    table, gains = [["scene", "`gap-tv`", "`stformer`", "`unrolled`", "gain of `unrolled`"]], []
    for path in sorted((data / "lab").glob("*.mat")):
        meas, mask, truth = (scitool.load(path, role) for role in ("measurement", "mask", "frames"))
        results = (scitool.reconstruct(meas, mask, method) for method in ("gap-tv", "stformer", "unrolled"))
        scores = [scitool.evaluate(frames, truth, peak=LAB_WHITE)["psnr"] for frames in results]
        gains.append(scores[-1] - scores[0])
        table.append([path.stem, *(f"{score:.2f}" for score in scores), f"{gains[-1]:+.2f}"])
    return [*table, ["mean", "", "", "", f"{np.mean(gains):+.2f}"]]


def wrong_white(data: Path) -> Table:
    meas, mask, truth = scene(data, "runner")
    table = [["Runner's PSNR with", "`--peak 255`", "`--peak 25.5`", "`--peak 2550`", "128 taken off", "10,000 added"]]
    for method in ("unrolled",):
        results = [scitool.reconstruct(meas, mask, method, peak=peak) for peak in (255, 25.5, 2550)]
        results += [scitool.reconstruct(meas + each * mask.sum(0), mask, method) - each for each in (-128, 10_000)]
        table.append([f"`{method}`", *(f"{scitool.evaluate(frames, truth)['psnr']:.2f}" for frames in results)])
    return table


def mask_families(data: Path) -> Table:
    """Runner through each family of masks, with nothing told to the methods."""
    truth, rng = scene(data, "runner")[2], np.random.default_rng(0)
    masks = {
        "independent random patterns": seeded_mask("binary", truth.shape, 0),
        "one pattern, moved a pixel a frame": seeded_mask("shifted", truth.shape, 0),
        "exactly 4 of 8 frames open": constant_sum_mask(truth.shape, rng, 4),
        "Hadamard codes": hadamard_mask(truth.shape, rng),
        "one run of 4 frames for each pixel": run_mask(truth.shape, rng, 4),
        "one frame for each pixel": run_mask(truth.shape, rng, 1),
    }
    table = [["mask", "`gap-tv`", "`unrolled`"]]
    for name, mask in masks.items():
        captures = [(scitool.simulate(truth, mask), mask, truth)]
        table.append([name, *(f"{_mean_psnr(captures, method=method):.2f}" for method in ("gap-tv", "unrolled"))])
    return table


def _real_mask(data: Path) -> Floats:
    mask = scitool.load(data / "real/4fan14_cacti.mat", "mask")
    return mask / mask.max()


def _validation_captures(data: Path, mask: Floats, bayer: str | None, noise_share: float) -> Iterator[Capture]:
    """One snapshot of the middle of each clip that is long enough."""
    for path in sorted((data / "video/val").glob("*.mp4")):
        clip = scitool.load(path)[: len(mask)]
        height, width = min(clip.shape[1], mask.shape[1]), min(clip.shape[2], mask.shape[2])
        top, left = (clip.shape[1] - height) // 2, (clip.shape[2] - width) // 2
        if len(clip) == len(mask):
            clip, part = clip[:, top : top + height, left : left + width], mask[:, :height, :width]
            truth = clip if bayer else to_gray(clip)
            noise = noise_share * float(scitool.simulate(truth, part, bayer=bayer).max())
            yield scitool.simulate(truth, part, bayer=bayer, noise=noise), part, truth


def _mean_psnr(captures: list[Capture], **options: Any) -> float:
    results = ((scitool.reconstruct(meas, mask, **options), truth) for meas, mask, truth in captures)
    return float(np.mean([scitool.evaluate(frames, truth, peak=255)["psnr"] for frames, truth in results]))


def other_rigs(data: Path) -> Table:
    def binary(frames: int) -> Floats:
        return seeded_mask("binary", (frames, _SIDE, _SIDE), 0)

    table = [["rig", "`gap-tv`", "`stformer`", "`unrolled`", "gain of `unrolled`"]]
    for name, mask, bayer, noise_share in (
        ("5 frames", binary(5), None, 0),
        ("30 frames", binary(30), None, 0),
        ("8 frames, Bayer, scored in RGB", binary(8), "RGGB", 0),
        ("a real 14-frame mask, noise at 1% of the maximum", _real_mask(data), None, 0.01),
    ):
        captures = list(_validation_captures(data, mask, bayer, noise_share))
        scores = [_mean_psnr(captures, method=method, bayer=bayer) for method in ("gap-tv", "stformer", "unrolled")]
        table.append([name, *(f"{score:.2f}" for score in scores), f"{scores[-1] - scores[0]:+.2f}"])
    return table
