"""The shipped STFormer, which refines the default's frames."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scenes import capture, psnr

import scitool
from scitool.methods.learned.inputs import network_inputs
from scitool.methods.learned.runs import UNSCALED, Run
from scitool.methods.method import Snapshot
from scitool.weights import checkpoint


def test_a_batch_played_backwards_is_that_of_the_reversed_capture():
    meas, mask, _ = capture(3, (8, 12), snapshots=3)
    forward = [Snapshot(each / 255, mask, 0.0, gap=gap) for each, gap in zip(meas, (None, 1.0, 2.0), strict=True)]
    backward = [
        replace(each, mask=mask[::-1].copy(), gap=gap)
        for each, gap in zip(forward[::-1], (None, 2.0, 1.0), strict=True)
    ]
    found, expected = (network_inputs([Run(each, [UNSCALED] * 3)]) for each in (forward, backward))
    torch.testing.assert_close(found.reversed_in_time(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("frames", "snapshots", "bayer"), [(8, 1, None), (4, 2, None), (4, 2, "GRBG")])
def test_it_beats_the_default(frames, snapshots, bayer):
    meas, mask, truth = capture(frames, (51, 60), snapshots, bayer=bayer)
    refined, default = (
        psnr(scitool.reconstruct(meas, mask, each, bayer=bayer), truth) for each in ("stformer", "auto")
    )
    assert refined > default + 0.05


def test_a_stored_file_keeps_its_own_start(monkeypatch):
    meas, mask, _ = capture(4, (16, 16))
    path = checkpoint.shipped("stformer-s")
    expected = scitool.reconstruct(meas, mask, weights=path)
    Path("copy.safetensors").write_bytes(path.read_bytes())
    monkeypatch.setattr(checkpoint, "shipped", lambda name: Path("missing"))
    np.testing.assert_array_equal(scitool.reconstruct(meas, mask, weights="copy.safetensors"), expected)
