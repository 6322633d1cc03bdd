"""Which axis is time, for frames of any shape."""

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from scenes import capture

import scitool
from scitool.io.captures import open_capture
from scitool.io.profiles import load as load_profile


def save_h5(name, values):
    with h5py.File(name, "w") as file:
        file["values"] = values


SAVERS = {
    "npy": np.save,
    "h5": save_h5,
    "tif": lambda name, values: tifffile.imwrite(name, values, photometric="minisblack"),
    "mat": lambda name, values: scipy.io.savemat(name, {"values": values}),
}


@pytest.mark.parametrize("time_axis", [0, 2])
@pytest.mark.parametrize("ending", SAVERS)
@pytest.mark.parametrize(
    ("snapshots", "frames", "size"),
    [
        (8, 8, (16, 128)),
        (4, 8, (16, 128)),
        (8, 8, (128, 16)),
        (16, 16, (16, 128)),
        (40, 8, (8, 200)),
        (32, 32, (32, 96)),
    ],
)
def test_a_strip_is_read_with_its_mask(ending, time_axis, snapshots, frames, size):
    generator = np.random.default_rng(0)
    mask = generator.integers(0, 2, (frames, *size)).astype("f4")
    meas = (mask.sum(0) * generator.uniform(50, 60, (snapshots, 1, 1))).astype("f4")
    for name, values in (("meas", meas), ("mask", mask)):
        SAVERS[ending](f"{name}.{ending}", np.moveaxis(values, 0, time_axis))
    opened = open_capture(f"meas.{ending}", load_profile(None).overridden(calibration={"mask": f"mask.{ending}"}))
    np.testing.assert_array_equal(opened.capture.raw.read(), meas)
    np.testing.assert_array_equal(opened.capture.camera.masks.patterns, mask)


@pytest.mark.parametrize("shape", [(8, 16, 128), (16, 16, 128), (75, 40, 640), (8, 128, 8)])
def test_a_strip_alone_keeps_the_formats_order(shape):
    np.save("x.npy", np.ones(shape, "u1"))
    assert scitool.load("x.npy").shape == shape


@pytest.mark.parametrize(("patterns", "extra"), [(1, 20), (8, 7), (8, 14)])
def test_a_sheared_camera_is_told_that_it_is_not_supported(cli, patterns, extra):
    np.save("mask.npy", capture(8, (24, 32))[1][:patterns])
    np.save("raw.npy", np.tile(np.arange(32.0 + extra), (24, 1)))
    message = cli.refuses("reconstruct raw.npy --mask mask.npy")
    assert "heared cameras are not supported" in message
    assert "--roi" not in message
