"""Only success or --force deletes progress."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from processes import IS_WINDOWS, when_closed
from scenes import record

import scitool
from scitool.calibration.levels import noise
from scitool.camera import stack
from scitool.io import formats
from scitool.io.journal import Journal
from scitool.io.records import Record

RUN = "reconstruct c.npz --method gap-tv -o out"
pytestmark = pytest.mark.usefixtures("long_capture")


def after_snapshots(patch, count, event):
    append = Journal.append

    def appending(self, *given):
        append(self, *given)
        if self.done == count:
            event()

    patch.setattr(Journal, "append", appending)


def interrupt():
    raise KeyboardInterrupt


@pytest.fixture
def stop(cli, monkeypatch):
    """Runs a command as far as its fifth snapshot."""

    def run(line):
        with monkeypatch.context() as patch:
            after_snapshots(patch, 5, interrupt)
            assert "stopped after 5 snapshots" in cli.run(line).err

    return run


@pytest.mark.parametrize("ending", ["npy", "tif", "h5", "mat", "npz"])
def test_a_resume_that_fails_loses_nothing(cli, stop, monkeypatch, long_capture, ending):
    run = f"{RUN}.{ending}"
    stop(run)
    assert "not available" in cli.run(f"{run} --resume --device cuda:{torch.cuda.device_count()}").err
    assert "not a device" in cli.run(f"{run} --force --device banana").err
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "distributed", None)
        patch.delitem(sys.modules, "scitool.pipeline.cluster", raising=False)
        patch.delattr("scitool.pipeline.cluster", raising=False)
        assert "need Dask" in cli.run(f"{run} --resume --workers 2").err
    assert "from snapshot 5" in cli(f"{run} --resume --force").err
    np.testing.assert_array_equal(scitool.load(f"out.{ending}"), scitool.reconstruct(*long_capture, "gap-tv"))
    assert record(f"out.{ending}")["snapshots"] == [0, 12]
    assert sorted(map(str, Path().iterdir())) == ["c.npz", f"out.{ending}"]


def test_force_alone_starts_again(cli, stop):
    stop(f"{RUN}.npy")
    assert "from snapshot" not in cli(f"{RUN}.npy --force").err


def test_a_snapshot_that_never_reached_the_disk_is_solved_again(cli, stop, long_capture):
    stop(f"{RUN}.npy")
    (frames,) = Path().glob(".*/frames.npy")
    os.truncate(frames, frames.stat().st_size - 10)
    assert "from snapshot 4" in cli(f"{RUN}.npy --resume").err
    np.testing.assert_array_equal(np.load("out.npy"), scitool.reconstruct(*long_capture, "gap-tv"))


held_open = pytest.mark.skipif(IS_WINDOWS, reason="Windows lets nobody move an HDF5 file that is being read")


@pytest.mark.parametrize("ending", ["npy", "tif", pytest.param("h5", marks=held_open)])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_an_input_that_goes_away_or_is_replaced_stops_the_run(cli, monkeypatch, long_capture, ending, is_replaced):
    meas, mask = long_capture
    monkeypatch.setattr(stack, "_VALUES_PER_CHUNK", 1)
    np.save("mask.npy", mask)
    for name, values in (("raw", meas), ("other", meas[::-1])):
        made = Record(kind="other", command="", shape=meas.shape)
        formats.write_frames(Path(f"{name}.{ending}"), "meas", meas.shape, [values], made.text())

    def swap():
        when_closed(Path(f"raw.{ending}").rename, "kept")
        if is_replaced:
            Path(f"other.{ending}").rename(f"raw.{ending}")

    run = f"reconstruct raw.{ending} --mask mask.npy --method gap-tv -o out.npy"
    with monkeypatch.context() as patch:
        after_snapshots(patch, 3, swap)
        stopped = cli.run(run)
    assert (stopped.code, "while it was being read" in stopped.err) == (1, True)
    Path("kept").replace(f"raw.{ending}")
    assert "from snapshot" in cli(f"{run} --resume").err
    np.testing.assert_array_equal(np.load("out.npy"), scitool.reconstruct(meas, mask, "gap-tv"))


@pytest.mark.parametrize("ending", ["npy", "tif", "h5"])
def test_a_result_needs_room_for_itself_once_and_survives_a_failed_finish(cli, monkeypatch, long_capture, ending):
    add_record, sizes = formats.add_record, []

    def failing(path, text):
        add_record(path, text)
        sizes.append(sum(each.stat().st_size for each in Path().glob(".*/**/*") if each.is_file()))
        with path.open("rb+") as file:
            file.write(b"ruined")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(formats, "add_record", failing)
        assert "the disk is full" in cli.run(f"{RUN}.{ending}").err
    assert "from snapshot 12" in cli(f"{RUN}.{ending} --resume").err
    assert sizes[0] < 1.02 * Path(f"out.{ending}").stat().st_size
    np.testing.assert_array_equal(scitool.load(f"out.{ending}"), scitool.reconstruct(*long_capture, "gap-tv"))


def test_a_run_resumes_on_a_processor_that_rounds_its_estimates_differently(cli, stop, monkeypatch, long_capture):
    stop(f"{RUN}.npy")
    estimate = noise.noise_model
    monkeypatch.setattr(noise, "noise_model", lambda parts: estimate([_rounded_up(each) for each in parts]))
    assert "from snapshot 5" in cli(f"{RUN}.npy --resume").err
    np.testing.assert_allclose(np.load("out.npy"), scitool.reconstruct(*long_capture, "gap-tv"), atol=0.01)


def _rounded_up(patches):
    return patches._replace(squares=patches.squares * (1 + 1e-6))
