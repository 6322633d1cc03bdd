import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import scitool

RIG = "--profile example-cmos-12bit"


def test_patterns_are_numbered_one_bit_files(cli):
    cli("patterns --size 50x30 --frames 3 --feature 4 --seed 2")
    assert sorted(path.name for path in Path("modulator/sequence").iterdir()) == ["0001.bmp", "0002.bmp", "0003.bmp"]
    with Image.open("modulator/sequence/0002.bmp") as image:
        assert (image.mode, image.size) == ("1", (50, 30))
    patterns = scitool.load("modulator/sequence", "mask")
    np.testing.assert_array_equal(patterns[:, 0:28:4, 0:48:4], patterns[:, 3:28:4, 3:48:4])
    assert scitool.load("modulator/all_on.bmp").all()
    assert not scitool.load("modulator/all_off.bmp").any()


def test_a_calibrated_mask_is_as_good_as_the_true_one(cli):
    cli(f"simulate {RIG} --format raw --calibration 16 --vignette 0.5 --snapshots 1")
    said = cli(f"calibrate patterns.raw --dark dark.raw --all-on all_on.raw --repeats 16 {RIG}").out
    assert "10 patterns, 16 captures of each" in said
    assert np.abs(scitool.load("calibration/mask.tif", "mask") - scitool.load("mask.mat", "mask")).mean() < 0.005
    cli("profiles check calibration/profile.toml")
    assert "warning" not in cli("reconstruct raw.raw --profile calibration/profile.toml --method gap-tv").err
    assert json.loads(cli("eval --json").out)["mean"]["psnr"] > 29


@pytest.fixture
def taken():
    rng = np.random.default_rng(0)
    mask = rng.uniform(0.1, 0.9, (3, 40, 50))
    light = np.full((40, 50), 1000.0)
    light[:4] = 0
    light[-1, :10] = 5000
    np.save("dark.npy", np.full((40, 50), 30))
    np.save("on.npy", np.minimum(light + 30, 4095))
    return mask, np.minimum(np.stack([mask * light + 30 + offset for offset in (-5, 5)], 1), 4095).astype("f4")


@pytest.mark.parametrize("layout", ["in turn", "cycled", "file each", "folder each"])
def test_any_layout_of_repeats_gives_the_mask(cli, taken, layout):
    mask, repeats = taken
    if layout in ("in turn", "cycled"):
        np.save("p.npy", (repeats if layout == "in turn" else repeats.swapaxes(0, 1)).reshape(-1, 40, 50))
        source = "p.npy --repeats 2"
    else:
        source = "p"
        for number, stack in enumerate(repeats, 9):
            Path(f"p/{number}" if layout == "folder each" else "p").mkdir(parents=True, exist_ok=True)
            files = (
                {f"{number}/{n}": each for n, each in enumerate(stack)} if layout == "folder each" else {number: stack}
            )
            for name, values in files.items():
                tifffile.imwrite(f"p/{name}.tif", values)
    assert "dead area 10.00%, saturated 0.50%" in cli(f"calibrate {source} --dark dark.npy --all-on on.npy").out
    found = scitool.load("calibration/mask.tif", "mask")
    np.testing.assert_allclose(found[:, 4:-1], mask[:, 4:-1], atol=1e-5)
    assert not found[:, :4].any()
    assert Path("calibration/report.png").stat().st_size > 10_000


def test_mistakes(cli, taken):
    np.save("p.npy", taken[1].reshape(-1, 40, 50))
    assert "--repeats" in cli.refuses("calibrate p.npy --dark dark.npy --all-on on.npy")
    assert "not a multiple of 4" in cli.refuses("calibrate p.npy --dark dark.npy --all-on on.npy --repeats 4")
    assert "swapped" in cli.refuses("calibrate p.npy --dark on.npy --all-on dark.npy --repeats 2")
