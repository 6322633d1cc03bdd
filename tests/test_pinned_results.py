"""Each method and each checkpoint that 0.1.0 shipped gives what it gave there, with nothing told."""

from pathlib import Path

import numpy as np
import pytest

import scitool

SAMPLES = Path(__file__).with_name("samples") / "v1"
PINNED = dict(np.load(SAMPLES / "pinned.npz"))
STEPS_PER_LEVEL = 64  # The frames are stored as whole numbers, on a scale of 0 to 255 times this.


@pytest.mark.parametrize("method", ["gap-tv", "unrolled", "stformer"])
@pytest.mark.parametrize(("capture", "bayer"), [("gray", None), ("blurred", None), ("bayer", "GRBG")])
def test_frames(capture, bayer, method):
    file = {"unrolled": "unrolled-bayer" if bayer else "unrolled-gray", "stformer": "stformer-s"}.get(method)
    weights = file and SAMPLES / f"{file}.safetensors"
    meas, mask = PINNED[f"{capture}/meas"], PINNED[f"{capture}/mask"]
    frames = scitool.reconstruct(meas, mask, method, weights=weights, bayer=bayer, device="cpu")
    np.testing.assert_allclose(frames, PINNED[f"{capture}/{method}"] / STEPS_PER_LEVEL, atol=0.05)


@pytest.mark.parametrize("weights", ["sidert-dinov2", "sidert-swin-t"])
def test_metres(weights):
    try:
        metres = scitool.estimate_depth(PINNED["picture"], weights=SAMPLES / f"{weights}.safetensors", device="cpu")
    except scitool.ScitoolError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip("needs the pretrained encoder, which could not be downloaded")
    np.testing.assert_allclose(metres[::4, ::4], PINNED[weights], rtol=2e-3)
