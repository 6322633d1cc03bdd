"""Slips that would give a plausible but wrong result if nothing were said."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scenes import capture, record

import scitool

MEAS, MASK, _ = capture(size=(96, 96))
RUN = "reconstruct c.npz --method gap-tv -o out.npy --force"


@pytest.mark.parametrize("ending", ["mat", "tif", "h5", "npy"])
def test_a_measurement_is_never_its_own_truth(cli, ending):
    cli(f"simulate --format {ending} --size 32x32 --frames 2 -o s")
    cli(f"reconstruct s/raw.{ending} --mask s/mask.{ending} --method gap-tv -o out.tif")
    (found,) = json.loads(cli("eval out.tif --json").out)["results"]
    assert Path(found["truth"]).name.startswith("truth.")
    shutil.move(f"s/truth.{ending}", "elsewhere")
    assert cli("eval out.tif").out.split()[:3] == ["name", "method's", "left_out_error"]


def test_a_hot_pixel_that_rescales_the_mask_is_named(cli):
    hot = MASK.copy()
    hot[0, 5, 5] = 9
    np.savez("c.npz", meas=MEAS, mask=hot)
    assert "divided by its maximum, 9," in cli(RUN).err
    np.savez("c.npz", meas=MEAS, mask=MASK * 255)
    assert "warning" not in cli(RUN).err


@pytest.mark.parametrize("kind", ["binary", "shifted", "gray"])
def test_too_few_frames_are_noticed(cli, kind):
    _, mask, truth = capture(10, (128, 128), kind=kind)
    np.savez("c.npz", meas=scitool.simulate(truth[:8], mask[1:9]), mask=mask)
    assert "warning" not in cli(f"{RUN} --first-pattern 1 --frames 8").err
    for first in (1, 2):
        assert "--first-pattern" in cli(f"{RUN} --first-pattern {first} --frames 7").err


def test_too_few_frames_are_noticed_through_a_shifted_mask(cli):
    _, mask, truth = capture(8, (128, 128))
    np.savez("c.npz", meas=scitool.simulate(truth, mask), mask=np.roll(mask, 3, 2))
    assert "left out shows" in cli(f"{RUN} --frames 7 --align").err


def test_saturation_is_noticed_and_can_be_left_out(cli):
    clipped = (MEAS * 255 / np.percentile(MEAS, 95)).clip(0, 255).astype(np.uint8)
    np.savez("c.npz", meas=clipped, mask=MASK)
    assert "at 255, and looks saturated" in cli(RUN).err
    assert "looks saturated" not in cli(f"{RUN} --white-level 255").err
    assert record("out.npy")["saturated_pixels"] == np.sum(clipped == 255)


def test_an_inverted_mask_is_named():
    assert scitool.check_mask(MEAS, 1 - MASK).verdict == "inverted"


def test_align_leaves_the_white_value_alone(cli):
    peaks = []
    for mask in (MASK, np.roll(MASK, (2, -2), (1, 2))):
        np.savez("c.npz", meas=MASK.sum(0) * 200, mask=mask)
        cli(f"{RUN} --align")
        peaks.append(record("out.npy")["peak"])
    assert peaks == pytest.approx([200, 200], rel=0.01)


def test_a_flat_field_in_raw_units_is_named(cli):
    np.savez("c.npz", meas=MEAS, mask=MASK)
    np.save("flat.npy", np.full(MEAS.shape, 3000))
    assert "near 3000" in cli(f"{RUN} --flat flat.npy").err


def test_time_last_frames_and_paths_are_named_in_python():
    last = np.moveaxis(capture(16, (48, 64))[2], 0, -1)
    with pytest.warns(scitool.ScitoolWarning, match="moveaxis"):
        scitool.evaluate(last + 1, last)
    with pytest.raises(scitool.ScitoolError, match=r"scitool\.load"):
        scitool.reconstruct("raw.mat", "mask.mat")


def test_a_misplaced_name_gets_the_right_one(cli):
    np.savez("c.npz", meas=MEAS, mask=MASK)
    np.savez("m.npz", mask=MASK)
    Path("run").mkdir()
    for name in ("weights.safetensors", "profile.toml"):
        Path("run", name).touch()
    assert "--mask m.npz" in cli.refuses("reconstruct m.npz")
    assert "weights.safetensors" in cli.refuses("reconstruct c.npz --weights run")
    assert "profile.toml" in cli.refuses("reconstruct c.npz --profile run")
