import json
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import surface
from scenes import capture, record

import scitool
from scitool.io.formats import video


def test_the_first_three_commands_work_in_an_empty_folder(cli):
    cli("simulate")
    for file, name, shape in (
        ("raw", "meas", (256, 256, 4)),
        ("mask", "mask", (256, 256, 8)),
        ("truth", "orig", (256, 256, 32)),
    ):
        assert scipy.io.loadmat(f"{file}.mat")[name].shape == shape
    assert "unrolled on cpu" in cli("reconstruct raw.mat --mask mask.mat --device cpu").err
    fast = cli("reconstruct raw.mat --mask mask.mat --method gap-tv")
    assert "residual" in fast.out
    assert "warning" not in fast.err
    assert Path("raw.unrolled.mp4").exists()
    scores = {each["name"]: each["psnr"] for each in json.loads(cli("eval --json").out)["results"]}
    assert 25 < scores["raw.gap-tv.tif"] < scores["raw.unrolled.tif"] - 3


def test_demo(cli):
    assert "raw.unrolled.tif" in cli("demo").out
    assert scitool.load("demo/demo.mp4").shape[0] == 32
    assert "--force" in cli.refuses("demo")


def test_a_result_records_how_it_was_made(cli):
    cli("simulate --size 40x32 -o data")
    cli("reconstruct data/raw.mat --mask data/mask.mat --iterations 5 --peak 255")
    made = record("raw.gap-tv.tif")
    assert (made["method"], made["settings"]["iterations"], made["peak"]) == ("gap-tv", 5, 255)
    assert len(made["inputs"]["mask"]["sha256"]) == 64
    assert "settings.iterations: 5" in cli("info raw.gap-tv.tif").out


def test_info_gives_shapes_ranges_and_roles(cli):
    meas, mask, truth = capture()
    scipy.io.savemat("all.mat", {"y": meas, "Phi": np.moveaxis(mask, 0, -1), "obj": np.moveaxis(truth, 0, -1), "n": 3})
    arrays = {each["name"]: each for each in json.loads(cli("info all.mat --json").out)["arrays"]}
    assert [arrays[name]["role"] for name in ("y", "Phi", "obj", "n")] == ["measurement", "mask", "truth", None]
    assert (arrays["Phi"]["shape"], arrays["Phi"]["read_as"], arrays["Phi"]["max"]) == ([48, 64, 8], [8, 48, 64], 1)


def test_names_cannot_drive_the_terminal(cli):
    np.savez("odd.npz", **{"[bold]\x1b[2J": np.ones((4, 4))})
    assert "[bold]\\x1b[2J" in cli("info odd.npz").out


def test_frames_and_first_pattern_pick_from_a_longer_mask(cli):
    meas, mask, _ = capture(5)
    np.save("raw.npy", meas)
    np.save("mask.npy", np.concatenate([1 - mask[:2], mask, 1 - mask]))
    cli("reconstruct raw.npy --mask mask.npy --frames 5 --first-pattern 2 --method gap-tv -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), scitool.reconstruct(meas, mask, "gap-tv"))
    assert not Path("out.mp4").exists()


def test_a_video_source_gives_many_snapshots_and_reports_the_rest(cli):
    frames = capture(11, bayer="RGGB")[2].astype(np.uint8)
    video.write_mp4(Path("clip.mp4"), frames, 10)
    assert "3 of the 11 frames are left over" in cli("simulate clip.mp4 --frames 4 --bayer grbg").err
    assert scipy.io.loadmat("truth.mat")["orig"].shape == (48, 64, 3, 8)
    assert "RGB (from GRBG)" in cli("reconstruct raw.mat --mask mask.mat --method gap-tv").out
    assert json.loads(cli("eval --json").out)["mean"]["psnr_bayer"] > 22


def test_simulate_is_seeded(cli):
    for folder, seed in (("a", 1), ("b", 1), ("c", 2)):
        cli(f"simulate --size 32x32 --noise 3 --seed {seed} -o {folder}")
    first, same, other = (scitool.load(f"{folder}/raw.mat", "measurement") for folder in "abc")
    np.testing.assert_array_equal(first, same)
    assert not np.array_equal(first, other)
    clean = scitool.simulate(scitool.load("a/truth.mat"), scitool.load("a/mask.mat", "mask"))
    assert (first - clean).std() == pytest.approx(3, rel=0.05)


def test_nothing_is_overwritten_without_force_and_an_input_never(cli):
    cli("simulate --size 32x32")
    run = "reconstruct raw.mat --mask mask.mat --method gap-tv"
    cli(run)
    assert "--force" in cli.refuses(run)
    cli(f"{run} --force")
    Path("link.mat").hardlink_to("mask.mat")
    for target in ("raw.mat", "link.mat"):
        assert "never overwritten" in cli.refuses(f"{run} --force -o {target}")
    assert "never overwritten" in cli.refuses("simulate truth.mat --force")


def test_help_shows_no_flag_with_a_python_type(cli):
    for command in surface.commands():
        assert not re.search(
            r"--\S+ +<(bool|str|path|int|float|list)", cli(f"{command.removeprefix('scitool')} --help").out, re.I
        )


@pytest.mark.parametrize("scene", ["particles", "flash", "cells"])
def test_lab_scenes_are_seeded_and_change_within_a_snapshot(cli, scene):
    for folder, flags in (("a", ""), ("b", "--snapshots 1"), ("c", "--seed 1 --bayer RGGB")):
        cli(f"simulate --scene {scene} --size 72x64 -o {folder} {flags}")
    first, shorter, other = (scitool.load(f"{folder}/truth.mat") for folder in "abc")
    np.testing.assert_array_equal(first[:8], shorter)
    assert np.abs(first - other[..., 1]).max() > 30
    assert np.ptp(first[:8], axis=0).max() > 30
    assert "Give one of them" in cli.refuses(f"simulate a/truth.mat --scene {scene}")


def test_compiling_is_announced_once(spawn, long_capture, tmp_path):
    run = "reconstruct c.npz --method gap-tv --noise 0 -o x.npy --force"
    first, second = (spawn(run, env={"NUMBA_CACHE_DIR": str(tmp_path / "cache")}).communicate()[1] for _ in range(2))
    assert (first.count("Compiling"), second.count("Compiling")) == (1, 0)
