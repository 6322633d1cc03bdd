from pathlib import Path

import numpy as np
import pytest
from scenes import capture, lab_capture, psnr, record

import scitool
from scitool.calibration.levels.noise import fit_patches, noise_model
from scitool.camera import masks
from scitool.camera.noise_model import NoiseModel


def estimated(meas, mask, step=1):
    return noise_model([fit_patches(meas.astype(np.float32), mask, step, 20)])


@pytest.mark.parametrize("photons", [20, 1000, 10_000])
@pytest.mark.parametrize("scene", ["flash", "cells"])
def test_shot_noise_is_found_and_grows_with_the_signal(scene, photons):
    meas, mask, _ = lab_capture(scene, size=(128, 128), photons=photons)
    model = estimated(meas, mask)
    for signal in (meas.mean(), 1020):
        assert (model.floor + model.slope * signal) ** 0.5 == pytest.approx((signal * 255 / photons) ** 0.5, rel=0.25)


@pytest.mark.parametrize("bayer", [None, "RGGB"])
def test_read_noise_is_found_and_does_not(bayer):
    meas, mask, _ = capture(size=(160, 160), noise=10, bayer=bayer)
    model = estimated(meas, mask, 2 if bayer else 1)
    for signal in (200, 900):
        assert (model.floor + model.slope * signal) ** 0.5 == pytest.approx(10, rel=0.25)


def test_fine_texture_is_mostly_not_taken_for_noise():
    rows, columns = np.ogrid[:96, :96]
    _, mask, _ = capture(size=(96, 96))
    meas = mask.sum(0) * (128 + 50 * np.sin(0.9 * rows) * np.cos(0.8 * columns))
    model = estimated(meas, mask)
    assert (model.floor + model.slope * meas.mean()) ** 0.5 < 0.02 * meas.mean()


@pytest.mark.parametrize("meas", [np.zeros((32, 32)), np.ones((32, 32)), np.ones((5, 40))])
def test_too_little_to_tell_is_no_noise(meas):
    assert estimated(meas, np.ones((4, *meas.shape), np.float32)) == NoiseModel(0.0)


def test_a_flat_field_raises_the_noise_where_it_raises_the_signal():
    exposure, flat = np.full((8, 8), 4, np.float32), np.full((8, 8), 0.25, np.float32)
    variance = NoiseModel(9, 2).variance(np.full((8, 8), 400, np.float32), exposure, None, flat)
    np.testing.assert_allclose(variance, (9 + 2 * 100) * 16, rtol=1e-3)


def test_the_profiles_sensor_comes_before_an_estimate_and_a_flag_before_both(cli):
    Path("rig.toml").write_text("version = 1\n[sensor]\ngain = 0.5\nread_noise = 4\nwhite_level = 4095")
    cli("simulate --size 48x48 --snapshots 1 --scene cells --profile rig.toml")
    run = "reconstruct raw.mat --mask mask.mat -o x.npy --force"
    cli(f"{run} --profile rig.toml")
    assert record("x.npy")["noise_model"] == pytest.approx({"floor": 4 + 1 / 12, "slope": 0.5})
    told = record("x.npy")["noise"]
    cli(run)
    assert told != record("x.npy")["noise"] == pytest.approx(told, rel=0.3)
    cli(f"{run} --profile rig.toml --noise 3")
    assert (record("x.npy")["noise"], record("x.npy")["noise_model"]) == (3, None)


def test_a_strobe_is_not_taken_for_noise():
    _, mask, truth = capture(size=(96, 96))
    meas = mask[5] * truth[5]
    model = estimated(meas, mask)
    assert (model.floor + model.slope * meas.mean()) ** 0.5 < 0.05 * meas.mean()


CONSTANT_SUMS = {
    "half": lambda shape, rng: masks.constant_sum_mask(shape, rng, 4),
    "one frame": lambda shape, rng: masks.run_mask(shape, rng, 1),
    "run": lambda shape, rng: masks.run_mask(shape, rng, 3),
    "hadamard": masks.hadamard_mask,
}


@pytest.mark.parametrize("noise", [0, 10])
@pytest.mark.parametrize("family", CONSTANT_SUMS)
def test_a_mask_of_constant_sum_loses_nothing_by_the_estimate(family, noise):
    truth = capture(size=(96, 96), seed=3)[2]
    mask = CONSTANT_SUMS[family](truth.shape, np.random.default_rng(1))
    meas = scitool.simulate(truth, mask, noise=noise)
    told, found = (scitool.solve(meas, mask, "gap-tv", noise=each) for each in (noise, None))
    assert found.noise == pytest.approx(noise, abs=3)
    assert psnr(found.frames, truth) > psnr(told.frames, truth) - 0.3


def test_slight_flicker_does_not_hide_the_noise():
    _, mask, truth = capture(size=(96, 96))
    flickering = truth[0] * np.random.default_rng(0).uniform(0.85, 1.15, (8, 1, 1))
    model = estimated(scitool.simulate(flickering, mask, noise=10), mask)
    assert (model.floor + model.slope * 500) ** 0.5 == pytest.approx(10, rel=0.25)
