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
_FIRST = "`sidert-dinov2` of 0.1.0"
_FIRST_WEIGHTS = Path(__file__).parents[1] / "tests/samples/v1/sidert-dinov2.safetensors"
_NOISE = 8  # Of 255.


def accuracy(data: Path) -> Table:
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
    pictures = [Picture(scitool.load(path)[0], 255) for path in sorted((data / "nyu/test/rgb").iterdir())[:4]]

    def predict(predictor: Predictor) -> object:
        return list(predictor.predict(pictures))

    files = {f"`{name}`": name for name in SHIPPED} | {_FIRST: str(_FIRST_WEIGHTS)}
    times = best_times({name: partial(predict, Predictor(file, None, "cpu")) for name, file in files.items()}, rounds=4)
    rows = [[name, f"{len(pictures) / each:.1f}", f"{times[_FIRST] / each:.2f}"] for name, each in times.items()]
    return [["weights", "images a second", "times as fast"], *rows]


def steadiness(data: Path) -> Table:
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
