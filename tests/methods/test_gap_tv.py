import numpy as np
import pytest
import torch
from scenes import capture, psnr

import scitool
from scitool.camera.bayer import ORDERS, to_mosaic
from scitool.camera.masks import blur_mask, shifted_mask
from scitool.methods.gap_tv import in_torch as gap_tv_torch
from scitool.methods.gap_tv import with_kernels as gap_tv_kernel


def gap_tv(meas, mask, **options):
    return scitool.reconstruct(meas, mask, "gap-tv", **options)


@pytest.mark.parametrize("shape", [(8, 64, 64), (1, 2, 2), (3, 37, 53), (30, 19, 16), (2, 150, 700)])
@pytest.mark.parametrize("iterations", [1, 16, 41])
def test_the_kernel_and_pytorch_agree(shape, iterations):
    rng = np.random.default_rng(0)
    arrays = rng.random(shape[1:], np.float32) * 4, rng.random(shape, np.float32), rng.random(shape[1:], np.float32)
    expected = gap_tv_torch.solve(*map(torch.tensor, arrays), iterations, 0.17, 0.03, 0.1)
    np.testing.assert_allclose(gap_tv_kernel.solve(*arrays, iterations, 0.17, 0.03, 0.1), expected, atol=2e-4)


@pytest.mark.parametrize(
    ("frames", "size", "kind"), [(8, (128, 128), "binary"), (5, (97, 131), "gray"), (20, (96, 80), "shifted")]
)
def test_it_recovers_the_scene_and_explains_the_measurement(frames, size, kind):
    meas, mask, truth = capture(frames, size, kind=kind)
    result = gap_tv(meas, mask)
    assert result.dtype == np.float32
    assert psnr(result, truth) > 26
    assert np.linalg.norm((result * mask).sum(0) - meas) < 0.01 * np.linalg.norm(meas)


@pytest.mark.parametrize("order", ORDERS)
def test_bayer_gives_rgb(order):
    meas, mask, truth = capture(4, (97, 99), bayer=order)
    result = gap_tv(meas, mask, bayer=order.lower())
    assert psnr(result, truth) > 25
    assert np.linalg.norm((to_mosaic(result, order) * mask).sum(0) - meas) < 0.02 * np.linalg.norm(meas)


def test_fast_motion_shows_through_a_blurred_moving_mask():
    time, y, x = np.ogrid[:14, :96, :128]
    truth = 40.0 + 180 * (np.hypot(x - 25 - 6 * time, y - 48) < 18)
    mask = blur_mask(shifted_mask(truth.shape, np.random.default_rng(0), feature=2), 0.6, 0.05)
    frames = gap_tv(scitool.simulate(truth, mask, noise=5), mask)
    assert frames[truth > 100].mean() - frames[(truth < 100) & (truth > 100).any(0)].mean() > 0.5 * 180


def test_it_adapts_to_noise():
    meas, mask, truth = capture(size=(128, 128), noise=40)
    assert psnr(gap_tv(meas, mask), truth) > psnr(gap_tv(meas, mask, noise=0), truth) + 2


def test_overrides_take_effect():
    meas, mask, truth = capture()
    assert psnr(gap_tv(meas, mask, iterations=1), truth) < psnr(gap_tv(meas, mask), truth) - 0.3
    noisy = capture(noise=30)[0]
    roughness = [np.abs(np.diff(gap_tv(noisy, mask, tv_weight=weight))).mean() for weight in (0.01, 0.17)]
    assert roughness[0] > roughness[1]


@pytest.mark.parametrize("method", ["gap-tv", "unrolled"])
def test_a_black_capture_gives_black_frames(method):
    assert not scitool.reconstruct(np.zeros((16, 16)), capture(size=(16, 16))[1], method).any()


def test_inputs_are_not_changed():
    meas, mask, _ = capture()
    before = meas.copy(), mask.copy()
    gap_tv(meas, mask, align=True)
    assert (meas == before[0]).all()
    assert (mask == before[1]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y, m: (y, np.moveaxis(m, 0, -1), {}), r"moveaxis\(mask"),
        (lambda y, m: (np.stack([y, y], -1), m, {}), r"moveaxis\(meas"),
        (lambda y, m: (y * np.nan, m, {}), "NaN"),
        (lambda y, m: (y, m * 0, {}), "all zero"),
        (lambda y, m: (y + 1j, m, {}), "real numbers"),
        (lambda y, m: (y, m, {"peak": 0}), "peak"),
        (lambda y, m: (y, m, {"peak": 1e-40}), "not finite"),
        (lambda y, m: (y, m, {"iterations": 0}), "iterations"),
        (lambda y, m: (y, m, {"bayer": "RGB"}), "Bayer order"),
        (lambda y, m: (y, m, {"device": "cuda:99"}), 'device="cpu"'),
    ],
)
def test_bad_arguments_are_named(change, message):
    meas, mask, options = change(*capture()[:2])
    with pytest.raises(scitool.ScitoolError, match=message):
        gap_tv(meas, mask, **options)
