import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from processes import IS_WINDOWS
from scenes import capture

import scitool
from scitool.camera.masks import run_mask
from scitool.weights import checkpoint

MINE = """
def still(meas, mask):
    print("chatter")
    return mask * 0 + meas / mask.sum(0).clip(0.01)

def picky(meas, mask):
    assert len(mask) == 8
    return still(meas, mask)
"""


@pytest.fixture
def scenes():
    Path("scenes").mkdir()
    Path("mine.py").write_text(MINE)
    made = {"a.npz": capture(snapshots=2), "b.npz": capture(4, seed=1)}
    for name, (meas, mask, truth) in made.items():
        np.savez(f"scenes/{name}", meas=meas, mask=mask, orig=truth)
    return made


def compared(cli, line):
    return json.loads(cli(f"compare {line} --json").out)


def test_the_scores_are_those_of_reconstruct_and_eval(cli, scenes):
    table = compared(cli, "scenes --method GAP-TV --method mine.py:still")
    assert [(row["scene"], row["method"]) for row in table["results"]] == [
        (scene, method) for scene in scenes for method in ("GAP-TV", "mine.py:still")
    ]
    for row, (meas, mask, truth) in zip(table["results"][::2], scenes.values(), strict=True):
        expected = scitool.evaluate(scitool.reconstruct(meas, mask, "gap-tv"), truth)
        assert {name: row[name] for name in expected} == expected
    for name in ("psnr", "ssim", "seconds"):
        assert table["mean"]["GAP-TV"][name] == pytest.approx(np.mean([row[name] for row in table["results"][::2]]))


def test_a_failing_method_or_scene_costs_only_its_own_cells(cli, scenes):
    Path("scenes/broken.mat").write_text("no")
    line = "compare scenes --method mine.py:picky --method gap-tv --method nonsense"
    result = cli.run(f"{line} --json")
    table = json.loads(result.out)
    assert (result.code, list(table["mean"]), len(table["results"])) == (1, ["gap-tv"], 3)
    assert "in picky" in result.err
    assert result.err.count("'nonsense' is not a method") == 1
    assert "broken.mat" in result.err
    assert cli.run(line).out.splitlines()[1].split()[-3:] == ["failed", "-", "-"]


@pytest.mark.parametrize("bayer", [None, "GRBG"])
def test_truth_alone_is_put_through_the_mask(cli, bayer):
    meas, mask, truth = capture(bayer=bayer)
    np.save("mask.npy", mask)
    np.save("clip.npy", truth)
    assert "--mask" in cli.refuses("compare clip.npy --method gap-tv")
    flags = f"--mask mask.npy --method gap-tv {f'--bayer {bayer}' if bayer else ''}"
    (row,) = compared(cli, f". {flags}")["results"]
    expected = scitool.evaluate(scitool.reconstruct(meas, mask, "gap-tv", bayer=bayer), truth, bayer=bayer)
    assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_a_measurement_is_never_taken_for_a_truth(cli):
    meas, mask, _ = capture(snapshots=8)
    np.save("mask.npy", mask)
    np.save("shot.npy", meas)
    assert "PSNR" not in cli("compare shot.npy --mask mask.npy --method gap-tv").out


def test_a_simulated_folder_is_one_scene_and_weights_are_a_method(cli):
    cli("simulate --size 32x32 --snapshots 1")
    cli("reconstruct raw.mat --mask mask.mat")
    shutil.copy(checkpoint.shipped("unrolled-gray"), "w.safetensors")
    (row,) = compared(cli, ". --mask mask.mat --method w.safetensors")["results"]
    assert (row["scene"], row["psnr"]) == ("raw.mat", json.loads(cli("eval --json").out)["mean"]["psnr"])


def test_only_the_snapshots_with_truth_are_scored(cli):
    meas, mask, truth = capture(snapshots=3)
    np.savez("c.npz", meas=meas, mask=mask, orig=truth[:8])
    expected = scitool.evaluate(scitool.reconstruct(meas, mask, "gap-tv")[:8], truth[:8])
    assert compared(cli, "c.npz --method gap-tv")["mean"]["gap-tv"]["psnr"] == expected["psnr"]


@pytest.mark.skipif(IS_WINDOWS, reason="Windows allows no |, < or > in a name")
def test_names_stay_text_in_each_form(cli, scenes):
    name = "=a_b|&%$#{}~^<i>.npz"
    Path("scenes/a.npz").rename(name)
    line = f"compare {name} --method gap-tv"
    assert [row["scene"] for row in csv.DictReader(io.StringIO(cli(f"{line} --csv").out))] == [f"'{name}", "mean"]
    assert r"| =a\_b\|\&%\$#{}\~^\<i\>.npz |" in cli(f"{line} --markdown").out
    escaped = r"=a\_b\textbar{}\&\%\$\#\{\}\textasciitilde{}\textasciicircum{}\textless{}i\textgreater{}.npz"
    assert f"& {escaped} &" in cli(f"{line} --latex").out
    assert "one of them" in cli.refuses(f"{line} --latex --csv")


def test_methods_keep_their_own_neighbours(cli, scenes):
    for folder, gain in (("v1", 1), ("v2", 0.8)):
        Path(folder).mkdir()
        Path(folder, "model.py").write_text(f"GAIN = {gain}")
        body = "    from model import GAIN\n    return GAIN * (mask * 0 + meas / mask.sum(0).clip(0.01))"
        Path(folder, "run.py").write_text(f"import model\ndef solve(meas, mask):\n{body}")
    rows = compared(cli, "scenes --method v1/run.py:solve --method v2/run.py:solve")["results"]
    assert all(first["psnr"] > second["psnr"] + 1 for first, second in zip(rows[::2], rows[1::2], strict=True))


def test_simulated_folders_bring_their_masks_and_a_strangers_truth_is_named(cli):
    for folder, scene in (("a", "default"), ("b", "cells")):
        cli(f"simulate --size 48x48 --snapshots 1 --noise 20 --scene {scene} -o {folder}")
    assert "warning" not in cli("compare a b --method gap-tv").err
    np.save("flipped.npy", scitool.load("a/truth.mat")[:, ::-1])
    cli("simulate flipped.npy -o c")
    Path("c/raw.mat").rename("a/other.mat")
    assert "another scene's truth" in cli("compare a/other.mat --method gap-tv").err


def test_a_file_of_truth_and_mask_is_a_scene_and_another_size_is_named(cli):
    _, mask, truth = capture()
    np.savez("both.npz", orig=truth, mask=mask)
    assert compared(cli, "both.npz --method gap-tv")["mean"]["gap-tv"]["psnr"] > 25
    np.save("narrow.npy", truth[..., :40])
    assert "narrow.npy has frames of 48x40" in cli.refuses("compare narrow.npy --mask both.npz --method gap-tv")


@pytest.mark.parametrize("kind", ["binary", "gray"])
def test_a_measurement_with_a_wrong_mask_is_not_taken_for_a_truth(cli, kind):
    np.save("a.npy", capture(size=(96, 96), snapshots=8, kind=kind)[0])
    np.save("wrong.npy", capture(size=(96, 96), kind=kind, seed=1)[1])
    said = cli("compare a.npy --mask wrong.npy --method gap-tv --json")
    assert "mask does not fit" in said.err
    assert "psnr" not in said.out


def test_a_measurement_under_a_mask_of_constant_sum_is_not_taken_for_a_truth(cli):
    truth = capture(size=(96, 96), snapshots=24)[2][::3]
    mask = run_mask((8, 96, 96), np.random.default_rng(0), 3)
    for name, values in {"a": scitool.simulate(truth, mask), "b": truth[:8], "mask": mask}.items():
        np.save(f"{name}.npy", values)
    coded, true = json.loads(cli("compare a.npy b.npy --mask mask.npy --method gap-tv --json").out)["results"]
    assert "psnr" not in coded
    assert "psnr" in true


def test_a_truth_through_a_sensor_is_scored_at_the_same_white_for_any_frame_count(cli):
    Path("rig.toml").write_text("version = 1\n[sensor]\ngain = 0.01\nwhite_level = 4095")
    _, mask, truth = capture(16)
    np.save("truth.npy", truth)
    np.save("mask.npy", mask)
    for frames in (2, 16):
        run = f"compare truth.npy --mask mask.npy --frames {frames} --method gap-tv --json"
        ideal, real = (json.loads(cli(each).out)["results"][0]["psnr"] for each in (run, f"{run} --profile rig.toml"))
        assert real == pytest.approx(ideal, abs=0.5)
