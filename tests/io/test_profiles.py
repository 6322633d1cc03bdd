import json
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scenes import capture, psnr, record

import scitool
from scitool.camera.pixel_formats import PIXEL_FORMATS
from scitool.io import profiles

SENSOR = "version = 1\n[sensor]\nwidth = 64\nheight = 48\n"


def write(text, name="rig.toml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


@pytest.mark.parametrize("name", profiles.built_ins())
def test_each_built_in_goes_from_simulation_to_frames(cli, name):
    assert name in cli("profiles").out
    cli(f"simulate --profile {name} --snapshots 1")
    assert (
        "warning" not in cli(f"reconstruct raw.mat --mask mask.mat --profile {name} --method gap-tv --no-preview").err
    )
    assert json.loads(cli("eval --json").out)["mean"]["psnr"] > 25


def test_the_starter_is_valid_as_written_and_uncommented(cli):
    cli("profiles new")
    cli("profiles check rig.toml")
    write(re.sub(r"^# (?!bayer)(\w+ = )", r"\1", Path("rig.toml").read_text(), flags=re.M))
    assert "exposure_ms = 20.0" in cli("profiles show rig.toml").out
    assert "dark.tif does not exist" in cli.refuses("profiles check rig.toml")


def test_a_profile_saved_on_windows_reads_the_same():
    write('version = 1\n[sensor]\npixel_format = "BayerRG12p"\nbayer = "RGGB"\n[calibration]\nmask = "a/m.tif"')
    text = (
        "version = 1\r\n[Sensor]\r\npixel_format = 'bayerrg12P'\r\nbayer = 'rggb'\r\n[calibration]\r\nmask = 'a\\m.tif'"
    )
    Path("windows.toml").write_bytes(text.encode("utf-8-sig"))
    assert profiles.load("windows.toml") == profiles.load("rig.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SENSOR + "black_levle = 3", "Did you mean black_level"),
        (SENSOR + "frames = 3", "under [coding]"),
        (SENSOR + 'gain = "high"', "sensor.gain cannot be 'high'"),
        (SENSOR + "roi = [40, 0, 32, 32]", "roi 40,0,32,32"),
        (SENSOR + 'pixel_format = "Mono12"\nbayer = "RGGB"', "Remove bayer"),
        ("version = 2", "Upgrade scitool"),
        ("name = 'x'", "version is missing"),
        ('version = 1\n[calibration]\nmask = "data\\new.tif"', "forward slashes"),
    ],
)
def test_mistakes_name_the_key_and_the_remedy(cli, text, message):
    write(text)
    assert message in cli.refuses("profiles check rig.toml")


@pytest.mark.parametrize("name", ["Mono8", "Mono10", "Mono16", "Mono10p", "Mono12p", "Mono12Packed", "BayerGB12p"])
def test_raw_gives_the_frames_of_the_same_numbers_in_a_mat(cli, name):
    write(f'{SENSOR}pixel_format = "{name}"\nblack_level = 8\ngain = 0.1\nread_noise = 2')
    cli("simulate --profile rig.toml --format raw -o a")
    cli("simulate --profile rig.toml -o b")
    assert Path("a/raw.raw").stat().st_size == 4 * PIXEL_FORMATS[name.lower()].byte_count(64 * 48)
    cli("reconstruct a/raw.raw --mask a/mask.mat --profile rig.toml --method gap-tv -o a.npy")
    cli("reconstruct b/raw.mat --mask a/mask.mat --profile rig.toml --method gap-tv -o b.npy")
    np.testing.assert_array_equal(np.load("a.npy"), np.load("b.npy"))


def test_a_raw_file_of_the_wrong_length_says_what_would_fit(cli):
    write(f'{SENSOR}pixel_format = "Mono12p"')
    Path("x.raw").write_bytes(bytes(64 * 48 * 2))
    assert "1 of Mono16" in cli.refuses("reconstruct x.raw --profile rig.toml")
    assert "--profile" in cli.refuses("reconstruct x.raw")


@pytest.mark.parametrize("cropped", [False, True])
def test_dark_flat_and_an_odd_region(cli, cropped):
    meas, mask, _ = capture(bayer="RGGB")
    rng = np.random.default_rng(0)
    dark, flat = rng.integers(50, 90, meas.shape).astype("f4"), rng.uniform(0.5, 1, meas.shape).astype("f4")
    write(
        f'{SENSOR}bayer = "RGGB"\nblack_level = 999\nroi = [3, 2, 40, 30]\n'
        '[calibration]\nmask = "m.tif"\ndark = "d.tif"\nflat = "f.tif"',
        "rig/p.toml",
    )
    region = np.s_[..., 2:32, 3:43]
    for name, image in (("m", mask), ("d", dark), ("f", flat)):
        tifffile.imwrite(f"rig/{name}.tif", image[region] if cropped else image)
    np.save("raw.npy", meas * flat + dark)
    cli("reconstruct raw.npy --profile rig/p.toml --method gap-tv -o out.npy")
    np.testing.assert_allclose(
        np.load("out.npy"), scitool.reconstruct(meas[region], mask[region], "gap-tv", bayer="GRBG"), atol=0.05
    )


def test_subtracting_the_black_level_does_not_wrap_round(cli):
    write("version = 1\n[sensor]\nblack_level = 100")
    np.savez("c.npz", meas=np.full((16, 16), 96, np.uint16), mask=np.ones((2, 16, 16)))
    cli("reconstruct c.npz --profile rig.toml --method gap-tv --peak 10 -o out.npy")
    assert np.load("out.npy").mean() == pytest.approx(-2, abs=0.05)


def test_a_running_sequence_and_frame_times(cli):
    write(f"{SENSOR}[coding]\nframes = 4\nsequence_length = 6\nexposure_ms = 20\nperiod_ms = 25")
    cli("simulate --profile rig.toml")
    mask, truth = scitool.load("mask.mat", "mask"), scitool.load("truth.mat")
    np.testing.assert_allclose(
        scitool.load("raw.mat", "measurement")[1], (mask[[4, 5, 0, 1]] * truth[4:8]).sum(0), rtol=1e-5
    )
    cli("reconstruct raw.mat --mask mask.mat --profile rig.toml --method gap-tv --snapshots 1:3 -o out.h5")
    assert psnr(scitool.load("out.h5"), truth[4:12]) > 26
    assert record("out.h5")["frame_times_ms"] == [27.5, 32.5, 37.5, 42.5, 52.5, 57.5, 62.5, 67.5]
    cli("export out.h5 -o timed")
    cli("export out.h5 -o bare --no-times")
    assert (scitool.load("timed") != scitool.load("bare"))[:, -12:].any()


@pytest.mark.parametrize("method", ["gap-tv", "unrolled"])
def test_saturated_and_dead_pixels_are_left_out_and_counted(cli, method):
    meas, mask, truth = capture(size=(96, 96))
    white = int(np.percentile(meas, 93))
    meas = np.minimum(meas, white)
    meas[10:40:6, 50] = 0
    np.savez("c.npz", meas=meas, mask=mask)
    write(f"version = 1\n[sensor]\nwhite_level = {white}")
    said = cli(f"reconstruct c.npz --profile rig.toml --method {method} -o out.npy").out
    assert f"{(meas == white).sum()} saturated pixels over all snapshots, and 5 dead" in said
    hidden = meas - (meas == white) * np.random.default_rng(0).uniform(0, 60, meas.shape)  # With no ceiling to find.
    assert psnr(np.load("out.npy"), truth) > psnr(scitool.reconstruct(hidden, mask, method, align=False), truth) + 2


def test_a_name_that_the_terminal_cannot_encode_is_still_shown(spawn):
    Path("rig.toml").write_text('version = 1\nname = "Zo\u00eb"\n', "utf-8")
    shown, _ = spawn("profiles show rig.toml", {"PYTHONIOENCODING": "ascii"}).communicate()
    assert "Zo\\xeb" in shown
