"""Every way in gives one drifted capture the same numbers and the same warnings, with default settings."""

import json
import warnings
from pathlib import Path

import cv2
import numpy as np
import pytest
from joining import make_methods_join
from scenes import capture, psnr, record

import scitool

METHOD = "--method gap-tv"
TOPICS = ["looks saturated", "looks shifted"]


@pytest.fixture
def drifted():
    """One snapshot whose mask is off by 1.4 pixels, and whose brightest pixels are clipped."""
    _, mask, truth = capture(size=(96, 112))
    moved = np.array([cv2.warpAffine(each, np.float32([[1, 0, 1.4], [0, 1, 0]]), (112, 96)) for each in mask])
    meas = scitool.simulate(truth, moved)
    meas = meas.clip(max=np.percentile(meas, 99))
    Path("camera").mkdir()
    np.save("camera/0.npy", meas)
    np.save("mask.npy", mask)
    np.savez("scene.npz", meas=meas, mask=mask, orig=truth)
    return meas, mask, truth


def topics(messages):
    """Messages name the capture and the settings in each caller's own way."""
    found = [topic for each in messages for topic in TOPICS if topic in each]
    assert len(found) == len(messages), messages
    return found


def in_python(function, *arguments, **options):
    with warnings.catch_warnings(record=True, action="always", category=scitool.ScitoolWarning) as caught:
        returned = function(*arguments, **options)
    return returned, topics([str(each.message) for each in caught])


@pytest.mark.parametrize(
    ("flag", "options", "expected"),
    [("", {}, ["looks saturated"]), ("--no-align", {"align": False}, TOPICS)],
)
def test_all_callers_agree(cli, drifted, flag, options, expected):
    meas, mask, truth = drifted

    def command(line):
        result = cli(f"{line} {flag}")
        said = [each for each in result.err.splitlines() if each.startswith("warning: ") and "truth" not in each]
        assert topics(said) == expected, line
        return result.out

    frames, said = in_python(scitool.reconstruct, meas, mask, "gap-tv", **options)
    assert said == expected
    assert (psnr(frames, truth) > 24) == (not flag)

    command(f"reconstruct camera/0.npy --mask mask.npy {METHOD} -o command.npy")
    command(f"watch camera --mask mask.npy {METHOD} --stop-after 1 --no-browser --port 0 -o watched.npy")
    for name in ("command.npy", "watched.npy"):
        np.testing.assert_array_equal(np.load(name), frames)
    assert record("command.npy")["alignment"] == record("watched.npy")["alignment"]

    (compared,) = json.loads(command(f"compare scene.npz {METHOD} --json"))["results"]
    assert compared["psnr"] == pytest.approx(scitool.evaluate(frames, truth)["psnr"], abs=1e-6)

    without_truth = [
        json.loads(command(f"{name} camera/0.npy --mask mask.npy {METHOD} --json"))["results"][0]["left_out_error"]
        for name in ("compare", "eval")
    ]
    (from_record,) = json.loads(cli("eval command.npy --json").out)["results"]
    assert without_truth == [pytest.approx(from_record["left_out_error"], rel=1e-3)] * 2

    labels = np.zeros(meas.shape, int)
    labels[4:24, 8:28] = 1
    with warnings.catch_warnings(record=True, action="always", category=scitool.ScitoolWarning) as caught:
        values, _ = scitool.trace(meas, mask, labels, **options)
    said = cli(f"trace camera/0.npy --mask mask.npy --region 8,4,20,20 -o traces.csv {flag}").err.splitlines()
    assert len(said) == len(caught)
    assert topics(said[: len(expected)]) == topics([str(each.message) for each in caught[: len(expected)]]) == expected
    np.testing.assert_allclose(np.loadtxt("traces.csv", delimiter=",", skiprows=1)[:, 1], values[:, 0], rtol=1e-5)


def test_callers_agree_on_adjacent_snapshots_with_a_mask_that_moves(cli, monkeypatch):
    make_methods_join(monkeypatch)
    steady, mask, truth = capture(snapshots=11, noise=2)
    meas = np.concatenate([steady[:6], scitool.simulate(truth, np.roll(mask, 1, 2), noise=2)[6:]])
    Path("camera").mkdir()
    np.save("camera/0.npy", meas)
    np.save("mask.npy", mask)
    cli(f"reconstruct camera/0.npy --mask mask.npy {METHOD} -o command.npy")
    cli(f"watch camera --mask mask.npy {METHOD} --stop-after 11 --no-browser --port 0 -o watched.npy")
    for name in ("command.npy", "watched.npy"):
        np.testing.assert_array_equal(np.load(name), scitool.reconstruct(meas, mask, "gap-tv"))
    assert record("command.npy")["stretches"] == record("watched.npy")["stretches"]


@pytest.mark.parametrize("name", ["reconstruct", "watch", "compare", "eval"])
def test_every_command_that_solves_can_solve_separately(cli, name):
    assert "--separate" in cli(f"{name} --help").out
