"""No method diverges without a word."""

from pathlib import Path

import numpy as np
import pytest
from scenes import capture, lab_capture, psnr, record

import scitool
from scitool.methods.learned.runner import Learned
from scitool.methods.method import Solution

FIRST_RELEASE = Path(__file__).parents[1] / "samples" / "v1" / "unrolled-gray.safetensors"


def hidden_from(mask, size, region=np.s_[:]):
    """Wild frames that the mask does not see, so that they leave no residual."""
    wild = np.zeros(mask.shape, np.float32)
    wild[:, region, region] = np.random.default_rng(0).normal(0, size, mask.shape)[:, region, region]
    return scitool.Operator(mask).project(wild, np.zeros(mask.shape[1:]))


@pytest.mark.parametrize("fault", ["everywhere", "in one place", "not finite", "blank"])
@pytest.mark.parametrize("method", ["unrolled", "stformer"])
def test_gap_tv_stands_in_for_the_shipped_weights(cli, monkeypatch, method, fault):
    meas, mask, truth = capture(size=(64, 80), snapshots=3)
    error = {"everywhere": hidden_from(mask, 0.5), "in one place": hidden_from(mask, 2, np.s_[20:28])}.get(
        fault, np.nan
    )

    def failing_once(self, snapshots):
        for number, (snapshot, frames) in enumerate(zip(snapshots, truth.reshape(3, *mask.shape) / 255, strict=True)):
            yield Solution(frames if number != 1 else 0 * snapshot.mask if fault == "blank" else frames + error)

    monkeypatch.setattr(Learned, "solve_all", failing_once)
    np.savez("c.npz", meas=meas, mask=mask)
    assert (
        "on snapshot 1, which GAP-TV solved instead"
        in cli(f"reconstruct c.npz --peak 255 -o x.npy --method {method}").err
    )
    assert (record("x.npy")["solved_by_gap_tv"], record("x.npy")["implausible_snapshots"]) == ([1], [])
    frames = np.load("x.npy")
    np.testing.assert_allclose(frames[:8], truth[:8], atol=1e-3)
    assert psnr(frames[8:16], truth[8:16]) > psnr(scitool.reconstruct(meas, mask, "gap-tv")[8:16], truth[8:16]) - 0.5
    with pytest.warns(scitool.ScitoolWarning, match="GAP-TV solved instead"):
        assert scitool.solve(meas, mask, method, peak=255).solved_by_gap_tv == [1]


def test_named_weights_keep_their_frames_with_a_warning(cli):
    meas, mask, truth = capture()
    np.savez("c.npz", meas=meas, mask=mask)
    assert (
        "seems to have diverged on snapshot 0"
        in cli("reconstruct c.npz --peak 12 -o x.npy --weights", FIRST_RELEASE).err
    )
    assert (record("x.npy")["solved_by_gap_tv"], record("x.npy")["implausible_snapshots"]) == ([], [0])
    assert psnr(np.load("x.npy"), truth) < 20


def test_a_users_method_keeps_its_frames_with_a_warning():
    meas, mask, truth = capture()
    wild = truth / 255 + hidden_from(mask, 1)
    with pytest.warns(scitool.ScitoolWarning, match="They are kept"):
        np.testing.assert_allclose(scitool.reconstruct(meas, mask, lambda *_: wild, peak=255), 255 * wild, atol=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["binary", "shifted", "gray"])
@pytest.mark.parametrize("frames", [2, 8, 30])
@pytest.mark.parametrize("scene", ["particles", "flash", "cells"])
def test_the_true_frames_always_pass(scene, frames, kind):
    meas, mask, truth = lab_capture(scene, frames, kind=kind, photons=10_000)
    np.testing.assert_allclose(scitool.reconstruct(meas, mask, lambda *_: truth / 255, peak=255), truth, atol=1e-3)


@pytest.mark.parametrize(("kind", "frames"), [("gray", 14), ("binary", 8)])
def test_stripes_of_a_few_pixels_in_one_frame_are_seen(kind, frames):
    meas, mask, truth = capture(frames, (128, 128), kind=kind)
    stripes = np.zeros_like(truth)
    stripes[-2, 44:50, 47:49] = 1.6 * np.array([0.4, -0.8, 1, -1, 0.8, -0.4])[:, None]
    wild = truth / 255 + scitool.Operator(mask).project(stripes, 0 * meas)
    with pytest.warns(scitool.ScitoolWarning, match="seems to have diverged"):
        scitool.reconstruct(meas, mask, lambda *_: wild, peak=255)
