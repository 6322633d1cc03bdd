import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from scenes import capture, lab_capture, psnr, record

import scitool
from scitool.camera.coding import pattern_change
from scitool.camera.masks import seeded_mask
from scitool.simulation.drawing import clouds

SIZE, INNER = (128, 144), np.s_[:, 8:-8, 8:-8]
DIM_ENDS = np.float32([0.7, 1, 1, 1, 1, 1, 1, 0.7])[:, None, None]
RUN = "reconstruct c.npz --method gap-tv --force -o out.npy"


def warped(mask, degrees, scale, rows, columns, kernel=cv2.INTER_CUBIC):
    turn = cv2.getRotationMatrix2D(((SIZE[1] - 1) / 2, (SIZE[0] - 1) / 2), degrees, scale)
    turn[:, 2] += columns, rows
    return np.clip([cv2.warpAffine(each, turn, SIZE[::-1], None, kernel, cv2.BORDER_REFLECT) for each in mask], 0, 1)


def with_bad_pixels(meas):
    chance = np.random.default_rng(0).random(SIZE)
    return (meas + 800 * (chance < 0.002)) * (chance < 0.999)


FAULTS = {  # What the mask really is, what else befalls the measurement, and a word of the report.
    "turned": (lambda mask: warped(mask, 1, 1.01, 5, -4), np.asarray, "scaled by +"),
    "nudged": (lambda mask: warped(mask, 0.25, 1, 0.33, 0, cv2.INTER_LINEAR), np.asarray, "anticlockwise"),
    "leak": (lambda mask: 0.9 * mask + 0.1, np.asarray, "leaks"),
    "blur": (lambda mask: np.array([cv2.GaussianBlur(each, (3, 3), 0.5) for each in mask]), np.asarray, "blurred"),
    "offset": (np.asarray, lambda meas: meas + 80, "stray light"),
    "pixels": (np.asarray, with_bad_pixels, "dead pixels"),
}


@pytest.mark.parametrize(
    ("fault", "options"),
    [*((name, {}) for name in FAULTS), ("turned", {"bayer": "GBRG"}), ("nudged", {"kind": "shifted"})],
)
def test_a_fault_is_corrected_with_no_flag(cli, fault, options):
    change_mask, change_meas, word = FAULTS[fault]
    _, mask, truth = capture(size=SIZE, snapshots=4, **options)
    true_mask, bayer = change_mask(mask), options.get("bayer")
    clean = scitool.simulate(truth, true_mask, bayer=bayer, noise=2)
    np.savez("c.npz", meas=change_meas(clean), mask=mask, bayer=bayer or "")
    assert word in cli(RUN).out
    best = scitool.reconstruct(clean, true_mask, "gap-tv", bayer=bayer)
    assert psnr(np.load("out.npy")[INNER], truth[INNER]) > psnr(best[INNER], truth[INNER]) - 0.5


@pytest.mark.parametrize("scene", ["default", "particles", "flash", "cells"])
def test_a_clean_capture_is_left_exactly_alone(cli, scene):
    meas, mask, _ = capture(size=SIZE, snapshots=4) if scene == "default" else lab_capture(scene, size=SIZE)
    np.savez("c.npz", meas=meas, mask=mask)
    said, frames = cli(RUN), np.load("out.npy")
    assert "warning" not in said.err
    assert len(said.out.splitlines()) == 2
    cli(f"{RUN} --no-align")
    np.testing.assert_array_equal(frames, np.load("out.npy"))


@pytest.mark.parametrize("flags", ["", "--no-align"])
def test_gains_are_kept_and_recorded_until_they_are_taken_out(cli, flags):
    _, mask, truth = capture(size=SIZE, snapshots=4)
    np.savez("c.npz", meas=scitool.simulate(truth, mask * DIM_ENDS), mask=mask)
    assert "times as bright" in cli(f"{RUN} {flags}").out
    gains = np.tile(DIM_ENDS.ravel(), 4)
    assert record("out.npy")["frame_gains"] == pytest.approx(gains, abs=0.02)
    assert np.load("out.npy").mean((1, 2)) / truth.mean((1, 2)) == pytest.approx(gains, abs=0.02)
    cli(f"{RUN} {flags} --deflicker")
    best = scitool.reconstruct(scitool.simulate(truth, mask * DIM_ENDS), mask * DIM_ENDS, "gap-tv")
    assert psnr(np.load("out.npy"), truth) > psnr(best, truth) - 0.3


@pytest.mark.parametrize("light", [1 + 0.3 * np.sin(np.pi * np.arange(8) / 2), np.eye(8)[3]])
@pytest.mark.parametrize("method", ["gap-tv", "auto"])
def test_a_pulsed_light_keeps_its_amplitude(method, light):
    _, mask, truth = capture(size=(48, 48))
    frames = scitool.reconstruct(scitool.simulate(truth[0] * light[:, None, None], mask, noise=3), mask, method)
    assert frames.mean((1, 2)) / truth[0].mean() == pytest.approx(light, abs=0.03)


def test_a_pulsed_light_is_found_in_a_rough_texture_under_a_blurred_mask():
    texture, light = np.random.default_rng(3).uniform(50, 200, (64, 64)), 1 + 0.3 * np.sin(np.pi * np.arange(8) / 2)
    mask = capture(size=(64, 64), kind="gray")[1]
    gains = scitool.solve(scitool.simulate(texture * light[:, None, None], mask), mask, "gap-tv").gains
    assert np.polyfit(light, gains / gains.mean(), 1)[0] == pytest.approx(1, abs=0.15)


def test_flicker_keeps_its_brightness_until_it_is_taken_out(cli):
    _, mask, truth = capture(size=SIZE, snapshots=4)
    lamp = 1 + 0.25 * np.sin(1.3 * np.arange(32))
    np.savez("c.npz", meas=scitool.simulate(truth * lamp[:, None, None], mask), mask=mask)
    assert "--deflicker" in cli(RUN).out
    whole = np.load("out.npy")
    np.testing.assert_allclose(whole.mean((1, 2)) / truth.mean((1, 2)), lamp, atol=0.03)
    cli(f"{RUN} --snapshots 2:3")
    np.testing.assert_array_equal(np.load("out.npy"), whole[16:24])
    cli(f"{RUN} --deflicker")
    means = np.load("out.npy").mean((1, 2)).reshape(4, 8)
    assert (means.max(1) / means.min(1)).max() < 1.06


def test_gains_do_not_change_gap_tvs_constants():
    mask = capture(kind="gray")[1]
    assert pattern_change(mask * np.float32([2.5, *[1] * 7])[:, None, None]) == pytest.approx(pattern_change(mask))


def test_rotated_patterns_are_named_and_the_remedy_works(cli):
    _, mask, truth = capture(size=SIZE, snapshots=2)
    np.savez("c.npz", meas=scitool.simulate(truth, np.roll(mask, -3, 0)), mask=mask)
    assert "--frames 8 --first-pattern 3" in cli(RUN).err
    assert "warning" not in cli(f"{RUN} --frames 8 --first-pattern 3").err
    assert psnr(np.load("out.npy"), truth) > 28


def test_what_cannot_be_corrected_gets_a_warning(cli):
    _, mask, truth = capture(size=SIZE, snapshots=4)
    np.savez("c.npz", meas=scitool.simulate(truth, warped(mask, 12, 1, 0, 0)), mask=mask)
    assert "drifted" in cli(RUN).err
    sliding = [scitool.simulate(truth[8 * n : 8 * n + 8], warped(mask, 0, 1, 0, 0.25 * n)) for n in range(4)]
    np.savez("c.npz", meas=sliding, mask=mask)
    assert "warning" not in cli(RUN).err
    assert len(record("out.npy")["stretches"]) == 4
    assert "in snapshot 3" in cli("trace c.npz --region 8,8,20,20").out


def test_a_refined_calibration_serves_later_captures(cli):
    _, mask, truth = capture(size=SIZE, snapshots=4)
    true_mask = warped(mask, 0.3, 1, 0.4, 0) * np.float32([1.8, *[1] * 7])[:, None, None]
    np.savez(
        "c.npz", meas=with_bad_pixels(np.einsum("nbhw,bhw->nhw", truth.reshape(4, 8, *SIZE), true_mask)), mask=mask
    )
    assert "add --deflicker" in cli("calibrate --refine c.npz -o kept").err
    said = cli("calibrate --refine c.npz --deflicker").out
    assert "turned" in said
    assert "put in the mask" in said
    cli(f"{RUN} --profile calibration/profile.toml --no-align")
    assert psnr(np.load("out.npy")[INNER], truth[INNER]) > 27
    assert "either PATTERNS" in cli.refuses("calibrate c.npz")


def test_a_capture_with_no_truth_is_scored_on_left_out_pixels(cli):
    _, mask, truth = capture(size=SIZE)
    np.savez("c.npz", meas=scitool.simulate(truth, warped(mask, 0.3, 1, 0.5, 0)), mask=mask)

    def error(line):
        return json.loads(cli(f"{line} --json").out)["results"][0]["left_out_error"]

    corrected = error("eval c.npz --method gap-tv")
    assert corrected < 0.5 * error("eval c.npz --method gap-tv --no-align")
    cli(RUN)
    assert error("eval") == error("compare c.npz --method gap-tv") == pytest.approx(corrected)
    assert "left out 0." in cli("compare c.npz --method gap-tv").out


def test_a_record_never_runs_a_users_function(cli):
    meas, mask, _ = capture()
    np.savez("c.npz", meas=meas, mask=mask)
    Path("mine.py").write_text("def sparse(meas, mask):\n    return 0 * mask + meas / (mask.sum(0) + 0.1)")
    cli("reconstruct c.npz --method mine.py:sparse -o out.npy")
    assert "function of yours" in cli.refuses("eval out.npy")
    assert "left_out_error" in cli("eval out.npy --method mine.py:sparse").out


def test_a_refined_mask_serves_the_next_capture(cli):
    """Its border is unknown, and so closed, though light falls there. That is no leak."""
    _, mask, truth = capture(size=SIZE, snapshots=4)
    np.savez("c.npz", meas=scitool.simulate(truth, warped(mask, 0.8, 1.008, -2.6, 3.3), noise=2), mask=mask)
    cli("calibrate --refine c.npz -o refined")
    assert "leaks" not in cli(f"{RUN} --profile refined/profile.toml").out
    assert psnr(np.load("out.npy"), truth) > 27


def test_compare_knows_a_drifted_capture_from_a_truth(cli):
    _, mask, truth = capture(size=SIZE, snapshots=8)
    np.save("mask.npy", mask)
    np.save("a.npy", scitool.simulate(truth, warped(mask, 0.8, 1.008, -2.6, 3.3)))
    np.save("b.npy", truth[:8])
    drifted, true = json.loads(cli("compare a.npy b.npy --mask mask.npy --method gap-tv --json").out)["results"]
    assert "left_out_error" in drifted
    assert "psnr" in true


@pytest.mark.parametrize(("kind", "times"), [("binary", 15), ("binary", 100), ("constant", 25)])
def test_the_frames_beside_a_flash_of_the_whole_picture_keep_their_light(kind, times):
    still, mask = 40 + 10 * clouds((64, 64), 4, np.random.default_rng(0)), seeded_mask(kind, (8, 64, 64), 0)
    truth = still.clip(1) * np.where(np.arange(8) == 3, times, 1)[:, None, None]
    frames = scitool.reconstruct(scitool.simulate(truth, mask), mask)
    assert frames.mean((1, 2)) == pytest.approx(truth.mean((1, 2)), rel=0.06)
