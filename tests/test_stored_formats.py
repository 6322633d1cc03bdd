"""Files that a release wrote. They must always open: add to tests/samples, and never regenerate it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scenes import record

import scitool
from scitool.calibration.levels import noise
from scitool.camera.noise_model import NoiseModel
from scitool.io import formats, profiles

SAMPLES = Path(__file__).with_name("samples") / "v1"
SECOND = SAMPLES.with_name("v0.2.0")  # Still format 1, with the keys that this release added.
THIRD = SAMPLES.with_name("v0.3.0")  # So is this.


@pytest.mark.parametrize("ending", ["tif", "mat", "h5", "npy", "npz"])
def test_results(cli, ending):
    path = SAMPLES / f"result.{ending}"
    np.testing.assert_array_equal(scitool.load(path), np.load(SAMPLES / "result.npy"))
    assert record(path)["frame_times_ms"] == [2.5, 7.5]
    assert json.loads(cli("eval --json", path).out)["mean"]["psnr"] > 20


def test_profile():
    profile = profiles.load(str(SAMPLES / "profile.toml"))
    assert (profile.sensor.order, profile.sensor.roi, profile.coding.sequence_length) == ("RGGB", [2, 4, 8, 6], 4)
    assert (profile.calibration.flat, profile.lens.focal_length_px) == (str(SAMPLES / "flat.tif"), 1400)


@pytest.mark.parametrize("network", ["unrolled", "stformer", "unrolled-flow", "stformer-flow"])
def test_checkpoints_give_the_frames_they_gave(network):
    """This also holds the constants of GAP-TV and of the flow, which the networks build on."""
    capture = np.load(SAMPLES / "capture.npz")
    weights = SAMPLES / f"{network}.safetensors"
    frames = scitool.reconstruct(capture["meas"], capture["mask"], weights=weights, peak=255, noise=2, device="cpu")
    np.testing.assert_allclose(frames, np.load(SAMPLES / f"{network}-frames.npy"), atol=0.02)


@pytest.mark.parametrize("encoder", ["dinov2", "swin"])
def test_depth_checkpoints_give_the_metres_they_gave(encoder, monkeypatch):
    """Tiny encoders, and decoders with made-up values that pack well. The stored maps are the decoder's own."""
    monkeypatch.setattr("scitool.depth.sidert_network.follow_edges", lambda log_depth, _: log_depth)
    shutil.unpack_archive(SAMPLES / "sidert.zip")
    metres = scitool.estimate_depth(
        np.load("picture.npy"), weights=f"{encoder}.safetensors", encoder=encoder, precision="float32"
    )
    np.testing.assert_allclose(metres, np.load(f"{encoder}.npy"), rtol=1e-3)


def test_a_newer_format_asks_for_an_upgrade(cli):
    formats.write_frames(Path("new.h5"), "frames", (1, 4, 4), [np.ones((1, 4, 4))], '{"format_version": 2}')
    assert "Upgrade scitool" in cli.refuses("info new.h5")


@pytest.mark.parametrize("ending", ["tif", "ome.tif", "mat", "h5", "npy", "npz"])
def test_results_of_the_second_release(cli, ending):
    path = SECOND / f"result.{ending}"
    np.testing.assert_allclose(scitool.load(path), np.load(SECOND / "result.npy"), atol=1e-3)
    assert (record(path)["settings"]["effort"], record(path)["scrutiny"]) == ("fast", "usual")
    assert json.loads(cli("eval --json", path).out)["mean"]["psnr"] > 20


def test_an_uncertainty_and_a_profile_of_the_second_release():
    assert record(SECOND / "uncertainty.tif")["kind"] == "uncertainty"
    assert scitool.load(SECOND / "uncertainty.tif").shape == (4, 16, 20)
    sensor = profiles.load(str(SECOND / "profile.toml")).sensor
    assert (sensor.pixel_size_um, sensor.select) == (6.5, {"C": 1})


def test_a_linked_checkpoint_gives_the_frames_it_gave(monkeypatch):
    monkeypatch.setattr(noise, "noise_model", lambda _: NoiseModel(0.461787, 0.455976))  # As 0.2.0 estimated it.
    capture = np.load(SECOND / "capture.npz")
    frames = scitool.reconstruct(
        capture["meas"], capture["mask"], weights=SECOND / "unrolled.safetensors", device="cpu"
    )
    np.testing.assert_allclose(frames, np.load(SECOND / "unrolled-frames.npy"), atol=0.05)


@pytest.mark.filterwarnings("ignore:rgb is unlike")
@pytest.mark.parametrize("scenery", ["indoor", "outdoor"])
def test_a_checkpoint_with_two_heads_gives_the_metres_it_gave(scenery):
    for folder in (SAMPLES, SECOND):
        shutil.unpack_archive(folder / "sidert.zip")
    options = {"weights": "heads.safetensors", "encoder": "dinov2", "scenery": scenery, "precision": "float32"}
    metres = scitool.estimate_depth(np.load("picture.npy"), **options)
    np.testing.assert_allclose(metres, np.load(f"{scenery}.npy"), rtol=1e-3)


def test_a_result_of_the_third_release():
    assert scitool.load(THIRD / "result.tif").shape == (8, 24, 28)
    assert record(THIRD / "result.tif")["settings"]["separate"] is False


@pytest.mark.parametrize("network", ["unrolled", "corrected", "stformer"])
def test_checkpoints_that_join_snapshots_give_the_frames_they_gave(network):
    """These are tiny networks with made-up values. The second is the first with correctors of its tracks."""
    capture, options = np.load(THIRD / "capture.npz"), {"noise": 2, "align": False, "device": "cpu"}
    weights = THIRD / f"{network}.safetensors"
    frames = scitool.reconstruct(capture["meas"], capture["mask"], weights=weights, precision="float32", **options)
    np.testing.assert_allclose(frames, np.load(THIRD / f"{network}-frames.npy"), atol=0.1)
