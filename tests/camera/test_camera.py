import numpy as np
import pytest
from scenes import capture

import scitool
from scitool.camera import bayer
from scitool.camera.coding import select_masks
from scitool.camera.masks import seeded_mask
from scitool.camera.pixel_formats import PIXEL_FORMATS
from scitool.camera.profile import Sensor
from scitool.camera.sensor import read_out
from scitool.camera.stack import Stack


def test_simulate_sums_masked_frames():
    meas, mask, truth = capture(frames=3, snapshots=2)
    np.testing.assert_allclose(meas[1], (truth[3:] * mask).sum(0), rtol=1e-6)


def test_simulate_reports_left_over_frames():
    with pytest.warns(scitool.ScitoolWarning, match="2 of the 10 frames"):
        assert scitool.simulate(np.ones((10, 6, 6)), np.ones((4, 6, 6))).shape == (2, 6, 6)


def test_mask_kinds():
    binary, shifted, gray = (seeded_mask(kind, (4, 40, 50), 1) for kind in ("binary", "shifted", "gray"))
    assert set(np.unique(binary)) == {0, 1}
    np.testing.assert_array_equal(shifted[1, :-1], shifted[0, 1:])
    assert len(np.unique(gray)) > 100
    assert 0 < gray.min() < gray.max() <= 1


@pytest.mark.parametrize(("order", "site"), [("RGGB", (0, 0)), ("GRBG", (0, 1)), ("GBRG", (1, 0)), ("BGGR", (1, 1))])
def test_pure_red_lands_on_the_named_site_and_comes_back_red(order, site):
    red = np.zeros((2, 16, 16, 3), np.float32)
    red[..., 0] = 1
    mosaic = bayer.to_mosaic(red, order)
    assert np.argwhere(mosaic[0, :2, :2]).tolist() == [list(site)]
    np.testing.assert_allclose(bayer.demosaic(mosaic, order), red, atol=1e-6)


def test_a_mask_in_other_units_is_divided_by_the_whole_files_maximum():
    patterns = np.stack([np.full((4, 4), 50), np.full((4, 4), 200)])
    assert select_masks(Stack.of(patterns, "m"), frames=1).patterns.max() == 0.25
    assert select_masks(Stack.of(patterns / 160, "m")).patterns.max() == 1.25


def test_a_long_sequence_wraps_round():
    masks = select_masks(Stack.of(np.arange(1, 6)[:, None, None] * np.full((5, 2, 2), 0.1), "m"), 3, 1, 5)
    assert [(masks.of(k)[:, 0, 0] * 10).round().tolist() for k in range(3)] == [[2, 3, 4], [5, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("name", "data", "values"),
    [
        ("mono10p", "0123456789", [769, 328, 628, 549]),
        ("mono12p", "ABCDEF", [0xDAB, 0xEFC]),
        ("mono12packed", "ABCDEF", [0xABD, 0xEFC]),
        ("bayerrg12p", "ABCDEF", [0xDAB, 0xEFC]),
        ("mono12", "AB0D", [0xDAB]),
    ],
)
def test_pixel_format_vectors(name, data, values):
    assert PIXEL_FORMATS[name].unpack(np.frombuffer(bytes.fromhex(data), np.uint8), len(values)).tolist() == values


@pytest.mark.parametrize("signal", [0, 50, 2000])
def test_sensor_variance_follows_the_model(signal):
    sensor = Sensor(gain=0.4, read_noise=3, black_level=64, white_level=4095, full_well=10000)
    values = read_out(np.full((400, 400), signal, np.float32), sensor, np.random.default_rng(0), 64)
    assert values.mean() == pytest.approx(64 + signal, abs=0.3)
    assert values.var() == pytest.approx(0.4 * signal + (0.4 * 3) ** 2 + 1 / 12, rel=0.02)


def test_the_full_well_clips_before_the_white_level():
    sensor = Sensor(gain=0.2, white_level=4095, full_well=10000)
    assert read_out(np.full((8, 8), 3000, np.float32), sensor, np.random.default_rng(0), 10).max() == 2010
