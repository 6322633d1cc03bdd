"""Each method and each checkpoint that 0.1.0 shipped gives what it gave there, at the noise that it estimated."""

from pathlib import Path

import numpy as np
import pytest
from scenes import capture, psnr

import scitool

SAMPLES = Path(__file__).with_name("samples") / "v1"
PINNED = dict(np.load(SAMPLES / "pinned.npz"))
STEPS_PER_LEVEL = 64  # The frames are stored as whole numbers, on a scale of 0 to 255 times this.
NOISE = {"gray": 2.459835, "blurred": 8.442382, "bayer": 38.55631}


@pytest.mark.parametrize("method", ["gap-tv", "unrolled", "stformer"])
@pytest.mark.parametrize(("name", "bayer"), [("gray", None), ("blurred", None), ("bayer", "GRBG")])
def test_frames(name, bayer, method):
    file = {"unrolled": "unrolled-bayer" if bayer else "unrolled-gray", "stformer": "stformer-s"}.get(method)
    weights = file and SAMPLES / f"{file}.safetensors"
    meas, mask = PINNED[f"{name}/meas"], PINNED[f"{name}/mask"]
    options = {"weights": weights, "bayer": bayer, "device": "cpu", "align": False}
    frames = scitool.reconstruct(meas, mask, method, noise=NOISE[name], **options)
    np.testing.assert_allclose(frames, PINNED[f"{name}/{method}"] / STEPS_PER_LEVEL, atol=0.05)


@pytest.mark.parametrize(("method", "file"), [("unrolled", "unrolled-gray"), ("stformer", "stformer-s")])
def test_old_weights_lose_nothing_by_todays_estimate_of_the_noise(method, file):
    meas, mask, truth = capture(size=(64, 64), noise=8)
    options = {"weights": SAMPLES / f"{file}.safetensors", "device": "cpu", "align": False}
    told, estimated = (
        psnr(scitool.reconstruct(meas, mask, method, noise=each, **options), truth) for each in (8, None)
    )
    assert estimated > told - 0.3


@pytest.mark.parametrize("weights", ["sidert-dinov2", "sidert-swin-t"])
def test_metres(weights):
    try:
        metres = scitool.estimate_depth(PINNED["picture"], weights=SAMPLES / f"{weights}.safetensors", device="cpu")
    except scitool.ScitoolError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip("needs the pretrained encoder, which could not be downloaded")
    ratios = metres[::4, ::4] / PINNED[weights]  # The map now follows the picture's edges, which smooths it a little.
    assert np.median(ratios) == pytest.approx(1, abs=0.01)
    assert np.abs(ratios - 1).mean() < 0.03
