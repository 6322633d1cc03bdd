"""What a misplaced or a calibrated mask costs, and what checking it takes."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

import scitool
from benchmarks.measure import Table, best_times, command
from benchmarks.quality import SCENES, scene
from scitool.camera.masks import seeded_mask
from scitool.core.arrays import Floats
from scitool.simulation.rig import vignette

_INNER = np.s_[:, 12:-12, 12:-12]
_RIG = """version = 1
[sensor]
width = 256
height = 256
pixel_format = "Mono12p"
black_level = 64
gain = 0.4
read_noise = 2.5
full_well = 10500
[coding]
mask_kind = "gray"
"""


def _score(frames: Floats, truth: Floats) -> float:
    return scitool.evaluate(frames[_INNER], truth[_INNER])["psnr"]


def _shift_losses(truth: Floats, mask: Floats, wrong: Floats) -> list[float]:
    meas = scitool.simulate(truth, mask)
    right, off, aligned = (
        _score(scitool.reconstruct(meas, given, "gap-tv", align=align), truth)
        for given, align in ((mask, False), (wrong, False), (wrong, True))
    )
    return [right - off, right - aligned]


def _calibration_loss(truth: Floats) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rig.toml").write_text(_RIG)
        np.save(f"{folder}/scene.npy", truth)
        for line in (
            "simulate scene.npy --profile rig.toml --format raw --calibration 16 --vignette 0.5",
            "calibrate patterns.raw --dark dark.raw --all-on all_on.raw --repeats 16 --profile rig.toml",
            "reconstruct raw.raw --profile calibration/profile.toml --method gap-tv -o calibrated.npy",
            "reconstruct raw.raw --profile rig.toml --mask mask.mat --flat flat.npy --method gap-tv -o true.npy",
        ):
            np.save(f"{folder}/flat.npy", vignette((256, 256), 0.5))
            command(line, folder=folder)
        true, calibrated, truth = (
            scitool.load(f"{folder}/{name}") for name in ("true.npy", "calibrated.npy", "truth.mat")
        )
    return _score(true, truth) - _score(calibrated, truth)


def mask_errors(data: Path) -> Table:
    blurred = seeded_mask("gray", (8, 256, 256), 0)
    columns = []
    for name in SCENES:
        _, mask, truth = scene(data, name)
        whole = _shift_losses(truth[:8], mask, np.roll(mask, (5, -3), (1, 2)))
        half = _shift_losses(truth[:8], blurred, ndimage.shift(blurred, (0, 0, 0.5), mode="nearest"))
        columns.append([*whole, *half, _calibration_loss(truth[:8])])
    names = (
        "off by 5 rows and 3 columns",
        "the same with `--align`",
        "blurred, off by half a pixel",
        "the same with `--align`",
        "calibrated from 16 noisy, vignetted repeats",
    )
    meas, mask, _ = scene(data, "traffic")
    twenty = np.resize(meas, (20, *meas.shape[1:]))
    times = best_times(
        {"check": lambda: scitool.check_mask(twenty, mask), "run": lambda: scitool.reconstruct(twenty, mask, "gap-tv")},
        5,
    )
    return [
        ["dB lost with a mask that is", *map(str.title, SCENES)],
        *([name, *(f"{each:.2f}" for each in losses)] for name, *losses in zip(names, *columns, strict=True)),
        ["time of the fit check over that of 20 snapshots", f"{times['check'] / times['run']:.1%}", "", ""],
    ]
