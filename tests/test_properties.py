from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import capture

import scitool
from scitool.camera import bayer
from scitool.camera.pixel_formats import PIXEL_FORMATS
from scitool.io.discovery import axes
from scitool.io.formats.stored import Stored
from scitool.methods.learned.tiling import solve_in_tiles

sides, orders = st.integers(4, 40), st.sampled_from(bayer.ORDERS)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


@pytest.mark.parametrize("method", ["gap-tv", "unrolled", "stformer"])
@settings(max_examples=5)
@given(exponent=st.floats(-12, 12))
def test_scaling_the_measurement_scales_the_frames(method, exponent):
    meas, mask, _ = capture(4, (28, 36), noise=2)
    factor = np.float32(10**exponent)
    scaled, plain = (scitool.reconstruct(each, mask, method, precision="float32") for each in (meas * factor, meas))
    np.testing.assert_allclose(scaled / factor, plain, atol=0.02)


@given(sides, sides, orders)
def test_bayer_round_trips(height, width, order):
    mosaic = noise(2, height, width)
    np.testing.assert_array_equal(bayer.merge(bayer.split(mosaic, order), order), mosaic)
    np.testing.assert_array_equal(bayer.to_mosaic(bayer.demosaic(mosaic, order), order), mosaic)


@given(orders, st.integers(0, 3), st.integers(0, 3))
def test_a_crop_has_the_shifted_order(order, top, left):
    rgb = noise(8, 8, 3)
    cropped = bayer.to_mosaic(rgb[top:, left:], bayer.shift_order(order, top, left))
    np.testing.assert_array_equal(cropped, bayer.to_mosaic(rgb, order)[top:, left:])


@given(st.sampled_from(sorted(PIXEL_FORMATS)), st.integers(1, 50))
def test_packing_round_trips(name, count):
    packing = PIXEL_FORMATS[name]
    values = np.random.default_rng(count).integers(0, packing.max_value + 1, count)
    data = packing.pack(values)
    assert len(data) == packing.byte_count(count)
    np.testing.assert_array_equal(packing.unpack(np.frombuffer(data, np.uint8), count), values)


@given(
    st.integers(2, 30),
    st.integers(32, 60),
    st.integers(32, 60),
    st.booleans(),
    st.sampled_from(["time first", "time last"]),
)
def test_a_masks_axes_are_found_from_the_measurement(count, height, width, time_last, layout):
    mask = noise(count, height, width)
    saved = np.moveaxis(mask, 0, -1) if time_last else mask
    stored = [Stored(Path("x"), "", each.shape, each.dtype, layout, each.__getitem__) for each in (mask[0], saved)]
    _, found = axes.agree(*(axes.readings(each, colour=False) for each in stored))
    np.testing.assert_array_equal(found.read(), mask)


@given(st.integers(1, 60), st.integers(1, 60), st.integers(6, 20))
def test_tiles_cover_everything_once(rows, columns, side):
    image = noise(2, 4 * rows, 4 * columns)

    def solve(window):
        assert all(each.stop - each.start <= 4 * side and each.start % 4 == each.stop % 4 == 0 for each in window)
        return image[:, *window]

    np.testing.assert_allclose(solve_in_tiles(solve, image.shape, 4 * side, 8, 4), image, atol=1e-6)
