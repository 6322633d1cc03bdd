"""Ranges, folders and interruptions, with real processes."""

import os
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import psutil
import pytest
from processes import IS_WINE, ask_to_end, files_limited_to, press_ctrl_c
from scenes import capture
from slow_runs import SLOW, wait_for_progress

import scitool
from scitool.camera import stack

SNAPSHOT_BYTES = 8 * 48 * 64 * 4


def test_a_range_gives_the_frames_of_the_full_run(cli, long_capture):
    cli("reconstruct c.npz --method gap-tv --snapshots 9: -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), scitool.reconstruct(*long_capture, "gap-tv")[72:])


def test_a_folder_goes_on_past_a_bad_capture_and_resumes(cli):
    cli("simulate --size 32x32 -o data")
    np.save("data/raw.npy", scitool.load("data/raw.mat", "measurement"))
    Path("data/broken.h5").write_text("no")
    run = "reconstruct data --mask data/mask.mat --method gap-tv --no-preview -o data"
    result = cli.run(run)
    assert (result.code, f"1 of 3 captures failed: data{os.sep}broken.h5" in result.err) == (1, True)
    assert sorted(path.name for path in Path("data").glob("*.tif")) == ["raw.mat.gap-tv.tif", "raw.npy.gap-tv.tif"]
    Path("data/broken.h5").unlink()
    assert cli(f"{run} --resume").out.count("already done") == 2


needs_break = pytest.mark.skipif(IS_WINE, reason="Wine cannot send Ctrl-Break")


@pytest.mark.parametrize("stop", [press_ctrl_c, pytest.param(ask_to_end, marks=needs_break), subprocess.Popen.kill])
def test_a_stopped_run_resumes_to_the_same_frames(cli, spawn, long_capture, stop):
    process = spawn(SLOW)
    wait_for_progress(process)
    frozen = psutil.Process(process.pid)
    frozen.suspend()
    assert "Another run" in cli.run(f"{SLOW} --force").err
    frozen.resume()
    stop(process)
    assert "Traceback" not in process.communicate()[1]
    assert not Path("out.npy").exists()
    assert "--resume" in cli.run(SLOW).err
    assert "noise was" in cli.run(f"{SLOW} --resume --noise 1").err
    assert "from snapshot" in cli(f"{SLOW} --resume").err
    np.testing.assert_array_equal(np.load("out.npy"), scitool.reconstruct(*long_capture, "gap-tv", iterations=2500))
    assert sorted(path.name for path in Path().iterdir()) == ["c.npz", "out.npy"]


def test_a_full_disk_is_resumed_but_not_with_other_input(cli, spawn, long_capture):
    run = "reconstruct c.npz --method gap-tv -o out.npy"
    expected = scitool.reconstruct(*long_capture, "gap-tv")
    process = spawn(run, **files_limited_to(int(4.5 * SNAPSHOT_BYTES)))
    assert "out.npy cannot be written: the file would be larger" in process.communicate()[1]
    assert not Path("out.npy").exists()
    original = Path("c.npz").read_bytes()
    np.savez("c.npz", meas=long_capture[0][::-1], mask=long_capture[1])
    assert "has changed" in cli.run(f"{run} --resume").err
    Path("c.npz").write_bytes(original)
    assert "from snapshot 4" in cli(f"{run} --resume").err
    np.testing.assert_array_equal(scitool.load("out.npy"), expected)


def test_no_command_holds_a_whole_capture(cli, monkeypatch):
    """Without self-calibration, whose fixed sample is as large as half of this small capture."""
    monkeypatch.setattr(stack, "_VALUES_PER_CHUNK", 2**14)
    commands = (
        "simulate --size 96x96 --format h5 --force --snapshots {}",
        "reconstruct raw.h5 --mask mask.h5 --method gap-tv -o x.mat --preview --force --no-align",
        "reconstruct raw.h5 --mask mask.h5 --method gap-tv -o x.tif --force --no-align",
        "eval x.tif",
        "export x.tif truth.h5 -o x.gif --force",
    )
    for command in commands:  # Imports are not to be counted.
        cli(command.format(1))
    for command in commands:
        tracemalloc.start()
        cli(command.format(40))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 0.4 * 40 * 8 * 96 * 96 * 4, command


@pytest.mark.parametrize("snapshots", ["10:99", "-99:2"])
def test_a_range_past_the_end_warns_and_goes_on(cli, long_capture, snapshots):
    assert "has only 12 snapshots" in cli(f"reconstruct c.npz --method gap-tv --snapshots={snapshots} -o out.npy").err
    assert len(np.load("out.npy")) == 16


def test_a_folder_of_captures_looks_at_each_file_a_fixed_number_of_times(cli, monkeypatch):
    meas, mask, _ = capture(2, (8, 8))
    np.save("mask.npy", mask)
    stat, counts = os.stat, []

    def counting(*given, **options):
        counts[-1] += 1
        return stat(*given, **options)

    for count in (2, 10, 40):
        Path(f"in{count}").mkdir()
        for number in range(count):
            np.save(f"in{count}/{number}.npy", meas)
        counts.append(0)
        with monkeypatch.context() as patch:
            patch.setattr(os, "stat", counting)
            cli(f"reconstruct in{count} --mask mask.npy --method gap-tv --no-preview -o out{count}")
    assert counts[2] < 4.2 * counts[1]
