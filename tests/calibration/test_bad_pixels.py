import numpy as np
import pytest
from scenes import capture, lab_capture

import scitool
from scitool.api import arguments
from scitool.calibration.bad_pixels import find_bad_pixels
from scitool.camera.masks import run_mask

SIZE = (192, 192)


@pytest.mark.parametrize("photons", [3, 30, 1000])
@pytest.mark.parametrize("scene", ["flash", "cells", "particles"])
def test_neither_noise_nor_motion_passes_for_a_bad_pixel(scene, photons):
    meas, mask, truth = lab_capture(scene, size=SIZE, photons=photons)
    shutter = run_mask(mask.shape, np.random.default_rng(0), 1)
    for each in (
        arguments.capture(meas, mask, None),
        arguments.capture(scitool.simulate(truth, shutter), shutter, None),
    ):
        assert not np.any(find_bad_pixels(each, [0]))
        assert each.with_stuck_pixels_found().camera.dead_count == 0


def test_one_noisy_snapshot_shows_most_bad_pixels():
    meas, mask, _ = capture(size=SIZE, noise=10)
    chance = np.random.default_rng(0).random(SIZE)
    hot, dead = find_bad_pixels(arguments.capture((meas + 800 * (chance < 0.002)) * (chance < 0.998), mask, None), [0])
    assert min(hot[chance < 0.002].mean(), dead[chance > 0.998].mean()) > 0.75
    assert not (hot | dead)[(chance >= 0.002) & (chance < 0.998)].any()


@pytest.mark.parametrize("lit", [[5], [0, 3, 4, 7]])
def test_a_strobe_makes_no_pixel_bad_and_hides_no_hot_one(lit):
    _, mask, truth = capture(size=(96, 112))
    frames = truth[0] * np.isin(np.arange(32) % 8, lit)[:, None, None]
    meas = np.random.default_rng(0).poisson(4 * scitool.simulate(frames, mask)).astype(np.float32)
    assert arguments.capture(meas, mask, None).with_stuck_pixels_found().camera.dead_count == 0
    meas[:, 40, 50] += 5 * meas.max()
    hot, dead = find_bad_pixels(arguments.capture(meas, mask, None), [0, 1, 2, 3])
    assert np.argwhere(hot | dead).tolist() == [[40, 50]]
