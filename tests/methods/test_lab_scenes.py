"""The shipped weights on what labs film, with nothing told."""

import numpy as np
import pytest
from scenes import capture, lab_capture, psnr

import scitool

pytestmark = pytest.mark.filterwarnings("error::scitool.ScitoolWarning")


@pytest.mark.parametrize(("photons", "bayer"), [(1000, None), (30, None), (1000, "GRBG")])
@pytest.mark.parametrize("scene", ["particles", "flash", "cells"])
def test_the_default_beats_gap_tv(scene, photons, bayer):
    meas, mask, truth = lab_capture(scene, photons=photons, bayer=bayer)
    learned, plain = (psnr(scitool.reconstruct(meas, mask, each, bayer=bayer), truth) for each in ("auto", "gap-tv"))
    assert learned > plain + 2


def test_stformer_does_not_diverge_on_a_flash():
    meas, mask, truth = lab_capture("flash")
    learned, plain = (psnr(scitool.reconstruct(meas, mask, each), truth) for each in ("stformer", "gap-tv"))
    assert learned > plain - 1


@pytest.mark.parametrize("method", ["unrolled", "stformer"])
def test_white_makes_no_difference(method):
    meas, mask, _ = capture(4, (32, 40), noise=2)
    for precision, rounding in (("float32", 0.1), ("auto", 1)):
        right, low, high = (
            scitool.reconstruct(meas, mask, method, peak=peak, precision=precision) for peak in (255, 2.55, 25_500)
        )
        np.testing.assert_allclose([low, high], [right, right], atol=rounding)


@pytest.mark.parametrize(("factor", "offset"), [(1, -128), (1, 10_000), (1, -1000), (-1, 0)])
@pytest.mark.parametrize("method", ["unrolled", "stformer"])
def test_offsets_and_signed_scenes_cost_nothing(method, factor, offset):
    meas, mask, truth = capture(4, (40, 48))
    frames = scitool.reconstruct(factor * meas + offset * mask.sum(0), mask, method)
    assert psnr((frames - offset) / factor, truth) > psnr(scitool.reconstruct(meas, mask, method), truth) - 0.5


@pytest.mark.parametrize("level", [0, 100])
def test_a_blank_scene_stays_blank(level):
    _, mask, _ = capture()
    np.testing.assert_allclose(scitool.reconstruct(level * mask.sum(0), mask), level, atol=0.1)
