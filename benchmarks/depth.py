"""SideRT on the test images, through the commands, and how its metres hold under a crop and under noise."""

import json
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import scitool
from benchmarks.measure import Table, best_times, command
from scitool.camera.stack import Stack
from scitool.core.arrays import Floats
from scitool.depth.predictor import Picture, Predictor, pictures_of
from scitool.depth.sidert import SHIPPED

_FOCAL_PX = {"nyu": 518.86, "kitti": 721.54}
_CROPPED_PICTURES, _STILL_FRAMES = 12, 12
_NOISE = 8  # Of 255.


def accuracy(data: Path) -> Table:
    """Score each set of shipped weights on the NYU and KITTI test pictures, with their true focal lengths."""
    table = [["weights", "data", "images", "AbsRel", "RMSE", "delta1"]]
    for weights, (name, focal_px) in product(SHIPPED, _FOCAL_PX.items()):
        with tempfile.TemporaryDirectory() as folder:
            run = partial(command, folder=folder)
            run(f"depth --weights {weights} --focal-length {focal_px}", data / name / "test/rgb")
            scores = json.loads(run(f"eval depth --protocol {name} --json --truth", data / name / "test/depth").output)
        count, metrics = len(scores["results"]), (scores["mean"][each] for each in ("abs_rel", "rmse", "delta1"))
        cells = str(count), *(f"{each:.3f}" for each in metrics)
        table.append([f"`{weights}`", name.upper(), *cells])
    return table


def speed(data: Path) -> Table:
    """Time each set of shipped weights on the CPU, once it is loaded."""
    pictures = [Picture(scitool.load(path)[0], 255) for path in sorted((data / "nyu/test/rgb").iterdir())[:4]]

    def predict(predictor: Predictor) -> object:
        return list(predictor.predict(pictures))

    times = best_times({name: partial(predict, Predictor(name, None, "cpu")) for name in SHIPPED}, rounds=4)
    return [
        ["weights", "images a second"],
        *([f"`{name}`", f"{len(pictures) / each:.1f}"] for name, each in times.items()),
    ]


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
    return abs(float(np.median(cropped.metres) / np.median(whole.metres[middle])) - 1)


def _flicker(predictor: Predictor, picture: Floats, steady: bool) -> float:
    video = Stack.of(picture + np.random.default_rng(0).normal(0, _NOISE, (_STILL_FRAMES, *picture.shape)), "video")
    medians = [np.median(each.metres) for each in predictor.predict(pictures_of(video, 255, None, steady))]
    return float(np.abs(np.diff(np.log(medians))).mean())
