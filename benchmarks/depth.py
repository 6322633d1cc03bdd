"""Depth on the test images: accuracy, speed, known distances, bars, and how the metres hold under a crop and noise."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np

import scitool
from benchmarks.measure import Table, command
from scitool.camera.stack import Stack
from scitool.core.arrays import Floats
from scitool.depth.distances import Distance, fit_distances
from scitool.depth.pictures import Footage, Picture
from scitool.depth.predictor import Predictor
from scitool.depth.sidert import SHIPPED

_CLONE = Path(__file__).parents[1]
_FOCAL_PX = {"nyu": 518.86, "kitti": 721.54}
_CROPPED_PICTURES, _STILL_FRAMES = 12, 12
_NOISE = 8  # Of 255.
_ZOEDEPTH, _BASELINE = "Intel/zoedepth-nyu-kitti", "6beac09"
_COMPARED_STEP = 10  # ZoeDepth would take over half an hour on all the pictures.
_ROUNDS, _ZOEDEPTH_ROUNDS = 7, 1
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
_AVX2_ONLY = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
}
# The stereo rig of scikit-image's motorcycle: its focal length, its baseline, and the offset of its disparity.
_STEREO_FOCAL_PX, _STEREO_METRES, _STEREO_OFFSET_PX = 994.978, 0.193001, 31.086
_DRAWS = 100


def _scores(data: Path, name: str, flags: str, step: int = 1) -> dict[str, float]:
    """Return the mean scores on a test set's pictures at this step, and their count, through the commands."""
    pictures = sorted((data / name / "test/rgb").iterdir())[::step]
    with tempfile.TemporaryDirectory() as folder:
        run = partial(command, folder=folder)
        run(f"depth {flags} --focal-length {_FOCAL_PX[name]}", *pictures)
        scores = json.loads(run(f"eval depth --protocol {name} --json --truth", data / name / "test/depth").output)
    return {**scores["mean"], "count": len(scores["results"])}


def accuracy(data: Path) -> Table:
    """Score each set of shipped weights on the NYU and KITTI test pictures, with their true focal lengths."""
    table = [["weights", "data", "images", "AbsRel", "RMSE", "delta1"]]
    for weights, name in product(SHIPPED, _FOCAL_PX):
        scores = _scores(data, name, f"--weights {weights}")
        cells = (f"{scores[each]:.3f}" for each in ("abs_rel", "rmse", "delta1"))
        table.append([f"`{weights}`", name.upper(), str(scores["count"]), *cells])
    return table


def comparison(data: Path) -> Table:
    """Score and time the shipped weights beside ZoeDepth, and time them against the baseline commit."""
    times = _times(data)
    table = [["weights", "AbsRel", "images a second", f"times {_BASELINE}"]]
    table[0] += ["AVX2 only: images a second", f"AVX2 only: times {_BASELINE}"]
    for weights in (*SHIPPED, _ZOEDEPTH):
        scores = _scores(data, "nyu", f"--weights {weights}", _COMPARED_STEP)
        table.append([f"`{weights}`", f"{scores['abs_rel']:.3f}"])
        for is_avx2 in (False, True):
            now, before = (np.array(times[weights, is_old, is_avx2]) for is_old in (False, True))
            table[-1] += [
                f"{1 / now.min():.2f}" if len(now) else "",
                f"{np.median(before / now):.2f}" if len(before) else "",
            ]
    return table


def _times(data: Path) -> dict[tuple[str, bool, bool], list[float]]:
    """Return each round's CPU seconds a picture by weights, whether of the baseline, and whether with AVX2 only."""
    pictures, times = sorted((data / "nyu/test/rgb").iterdir())[:2], defaultdict(list)
    with ExitStack() as stack:
        old = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        archive = subprocess.run(["git", "archive", _BASELINE], cwd=_CLONE, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(old, filter="data")
        script = shutil.copy(_CLONE / "benchmarks/depth_timer.py", old / "benchmarks")
        timers = {}
        for is_avx2, is_old in product((False, True), repeat=2):
            settings = _ONE_THREAD | (_AVX2_ONLY if is_avx2 else {}) | {"PYTHONPATH": str(old if is_old else _CLONE)}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            timer = subprocess.Popen([sys.executable, "-P", script, *pictures], env=os.environ | settings, **pipes)
            timers[is_old, is_avx2] = stack.enter_context(timer)
        for number, weights, (kind, timer) in product(range(_ROUNDS), (*SHIPPED, _ZOEDEPTH), timers.items()):
            if weights in SHIPPED or (number < _ZOEDEPTH_ROUNDS and not any(kind)):
                print(weights, file=timer.stdin, flush=True)
                times[weights, *kind].append(float(timer.stdout.readline()))
    return times


def known_distances(_: Path) -> Table:
    """Score a bench scene that has stereo truth, as it is and after a fit to distances at random pixels."""
    from skimage.data import stereo_motorcycle

    picture, _, disparity = stereo_motorcycle()
    truth, valid = _STEREO_FOCAL_PX * _STEREO_METRES / (disparity + _STEREO_OFFSET_PX), np.isfinite(disparity)
    table, pixels = [["weights", "no distance", "one", "two", "five"]], np.argwhere(valid)
    for weights in (*SHIPPED, _ZOEDEPTH):
        depth, rng = (
            scitool.estimate_depth(picture, focal_length=_STEREO_FOCAL_PX, weights=weights),
            np.random.default_rng(0),
        )
        errors = [np.abs(depth[valid] / truth[valid] - 1).mean()]
        for count in (1, 2, 5):
            draws = ([Distance(x, y, truth[y, x]) for y, x in rng.choice(pixels, count)] for _ in range(_DRAWS))
            fitted = (fit_distances(depth, distances, is_inverse=False).applied(depth) for distances in draws)
            errors.append(np.median([np.abs(each[valid] / truth[valid] - 1).mean() for each in fitted]))
        table.append([f"`{weights}`", *(f"{each:.3f}" for each in errors)])
    return table


def bars(data: Path) -> Table:
    """Measure how much black bars change the median depth of rooms, in the worst of several."""
    paths = sorted((data / "nyu/test/rgb").iterdir())
    pictures = [scitool.load(path)[0] for path in paths[:: len(paths) // _CROPPED_PICTURES][:_CROPPED_PICTURES]]
    predictor, table = Predictor(SHIPPED[0], None, "auto"), [["bars", "exact", "saved as JPEG"]]

    def median(picture: Floats) -> float:
        (estimate,) = predictor.predict(Footage.of(Stack.of(picture[None], "picture"), _FOCAL_PX["nyu"]).pictures())
        return float(np.nanmedian(estimate.depth))

    def as_jpeg(picture: Floats) -> Floats:
        return cv2.imdecode(cv2.imencode(".jpg", picture[..., ::-1].astype(np.uint8))[1], 1)[..., ::-1]

    for name, (rows, columns) in {"at the sides": (0, 107), "above and below": (80, 0)}.items():
        table.append([name])
        for save in (np.asarray, as_jpeg):
            barred = [save(np.pad(each, ((rows, rows), (columns, columns), (0, 0)))) for each in pictures]
            ratios = [median(each) / median(each[rows : -rows or None, columns : -columns or None]) for each in barred]
            table[-1].append(f"{np.abs(np.array(ratios) - 1).max():.1%}")
    changes = (median(as_jpeg(each)) / median(each) - 1 for each in pictures)
    table.append(["none: the change from compression alone", "", f"{max(map(abs, changes)):.1%}"])
    return table


def steadiness(data: Path) -> Table:
    """Measure how much the median depth changes under a crop, and between the frames of a still, noisy video."""
    table = [["weights", "data", "under a two-thirds crop", "frame to frame, `--no-steady`", "frame to frame"]]
    for weights, (name, focal_px) in product(SHIPPED, _FOCAL_PX.items()):
        paths = sorted((data / name / "test/rgb").iterdir())
        pictures = [scitool.load(path)[0] for path in paths[:: len(paths) // _CROPPED_PICTURES][:_CROPPED_PICTURES]]
        predictor = Predictor(weights, None, "auto")
        changes = [_change_under_crop(predictor, picture, focal_px) for picture in pictures]
        flicker = (_flicker(predictor, pictures[0], steady) for steady in (False, True))
        table.append([f"`{weights}`", name.upper(), *(f"{each:.1%}" for each in (np.median(changes), *flicker))])
    return table


def _change_under_crop(predictor: Predictor, picture: Floats, focal_px: float) -> float:
    middle = tuple(slice(side // 6, side - side // 6) for side in picture.shape[:2])
    whole, cropped = predictor.predict(Picture(each, 255, focal_px) for each in (picture, picture[middle]))
    return abs(float(np.median(cropped.depth) / np.median(whole.depth[middle])) - 1)


def _flicker(predictor: Predictor, picture: Floats, steady: bool) -> float:
    video = Stack.of(picture + np.random.default_rng(0).normal(0, _NOISE, (_STILL_FRAMES, *picture.shape)), "video")
    medians = [
        np.median(each.depth) for each in predictor.predict(Footage(video, 255, None, None).pictures(), steady=steady)
    ]
    return float(np.abs(np.diff(np.log(medians))).mean())
