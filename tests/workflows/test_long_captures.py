"""Ranges, folders, interruptions and clusters, with real processes."""

import os
import resource
import signal
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scenes import capture

import scitool
from scitool.camera import stack

SLOW = "reconstruct c.npz --method gap-tv --iterations 2500 -o out.npy"
ENTRY_BYTES = 8 * 48 * 64 * 4


@pytest.fixture
def long_capture():
    meas, mask, _ = capture(snapshots=12, noise=3)
    np.savez("c.npz", meas=meas, mask=mask)
    return meas, mask


def wait_for_progress(process):
    while not any(path.stat().st_size > ENTRY_BYTES for path in Path().glob(".*/entries")):
        assert process.poll() is None, process.communicate()
        time.sleep(0.005)


def test_a_range_gives_the_frames_of_the_full_run(cli, long_capture):
    cli("reconstruct c.npz --method gap-tv --snapshots 9: -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), scitool.reconstruct(*long_capture, "gap-tv")[72:])


def test_a_folder_goes_on_past_a_bad_capture_and_resumes(cli):
    cli("simulate --size 32x32 -o data")
    np.save("data/raw.npy", scitool.load("data/raw.mat", "measurement"))
    Path("data/broken.h5").write_text("no")
    run = "reconstruct data --mask data/mask.mat --method gap-tv --no-preview -o data"
    result = cli.run(run)
    assert (result.code, "1 of 3 captures failed: data/broken.h5" in result.err) == (1, True)
    assert sorted(path.name for path in Path("data").glob("*.tif")) == ["raw.mat.gap-tv.tif", "raw.npy.gap-tv.tif"]
    Path("data/broken.h5").unlink()
    assert cli(f"{run} --resume").out.count("already done") == 2


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_to_the_same_frames(cli, spawn, long_capture, stop):
    process = spawn(SLOW, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for_progress(process)
    process.send_signal(signal.SIGSTOP)
    assert "Another run" in cli.run(f"{SLOW} --force").err
    process.send_signal(stop)
    process.send_signal(signal.SIGCONT)
    assert "Traceback" not in process.communicate()[1]
    assert not Path("out.npy").exists()
    assert "--resume" in cli.run(SLOW).err
    assert "noise was" in cli.run(f"{SLOW} --resume --noise 1").err
    assert "from snapshot" in cli(f"{SLOW} --resume").err
    np.testing.assert_array_equal(np.load("out.npy"), scitool.reconstruct(*long_capture, "gap-tv", iterations=2500))
    assert sorted(path.name for path in Path().iterdir()) == ["c.npz", "out.npy"]


def test_a_full_disk_is_resumed_but_not_with_other_input(cli, spawn, long_capture):
    run = "reconstruct c.npz --method gap-tv -o out.tif"
    expected = scitool.reconstruct(*long_capture, "gap-tv")
    process = spawn(run, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (int(4.5 * ENTRY_BYTES),) * 2))
    assert "out.tif cannot be written" in process.communicate()[1]
    assert not Path("out.tif").exists()
    original = Path("c.npz").read_bytes()
    np.savez("c.npz", meas=long_capture[0][::-1], mask=long_capture[1])
    assert "has changed" in cli.run(f"{run} --resume").err
    Path("c.npz").write_bytes(original)
    assert "from snapshot 4" in cli(f"{run} --resume").err
    np.testing.assert_array_equal(scitool.load("out.tif"), expected)


def test_no_command_holds_a_whole_capture(cli, monkeypatch):
    monkeypatch.setattr(stack, "_VALUES_PER_CHUNK", 2**14)
    commands = (
        "simulate --size 96x96 --format h5 --force --snapshots {}",
        "reconstruct raw.h5 --mask mask.h5 --method gap-tv -o x.mat --preview --force",
        "reconstruct raw.h5 --mask mask.h5 --method gap-tv -o x.tif --force",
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


def test_local_workers_give_the_frames_of_one_process(spawn, long_capture):
    process = spawn("reconstruct c.npz --workers 2 --device cpu --snapshots :5 -o out.npy")
    said = process.communicate()[1]
    assert (process.returncode, said) == (0, "c.npz: unrolled on a Dask cluster\n")
    np.testing.assert_allclose(np.load("out.npy"), scitool.reconstruct(*long_capture, device="cpu")[:40], atol=1e-2)


def test_a_killed_worker_loses_nothing(spawn, long_capture):
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))
        process = spawn(f"{SLOW} --scheduler {cluster.scheduler_address}")
        wait_for_progress(process)
        os.kill(victim, signal.SIGKILL)
        assert process.wait(120) == 0, process.communicate()
    np.testing.assert_array_equal(np.load("out.npy"), scitool.reconstruct(*long_capture, "gap-tv", iterations=2500))
