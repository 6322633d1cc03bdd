"""Dask, with real processes on this machine."""

import os
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, Security
from scenes import record
from slow_runs import SLOW, wait_for_progress

import scitool
from scitool.methods import registry
from scitool.methods.gap_tv.method import GapTV
from scitool.pipeline import cluster as clusters

pytestmark = pytest.mark.usefixtures("long_capture")
LOCAL = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def whole(**options):
    stored = np.load("c.npz")
    return scitool.reconstruct(stored["meas"], stored["mask"], **options)


def test_local_workers_give_the_frames_of_one_process(spawn):
    process = spawn("reconstruct c.npz --workers 2 --device cpu --snapshots :5 -o out.npy")
    said = process.communicate()[1]
    assert (process.returncode, said) == (0, "c.npz: unrolled on a Dask cluster\n")
    np.testing.assert_allclose(np.load("out.npy"), whole(device="cpu")[:40], atol=0.05)
    assert record("out.npy")["device"] == "cpu"


def test_local_workers_take_no_client_without_their_key_and_serve_no_page():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with clusters.connect(None, 1) as client:
        address = client.scheduler.address
        assert all(each.startswith("tls://127.0.0.1:") for each in (address, *client.nthreads()))
        with pytest.raises(OSError, match="certificate"):
            Client(address, security=Security.temporary(), timeout=1, set_as_default=False)
        port = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.http_server.port)
        with pytest.raises(urllib.error.HTTPError, match="404"):
            opener.open(f"http://127.0.0.1:{port}/json/identity.json")


class WhereItRuns(GapTV):
    def describe(self):
        return {"precision": "that of the client" if threading.current_thread() is threading.main_thread() else "other"}


def test_the_record_has_the_precision_of_the_workers_and_not_of_the_client(cli, monkeypatch):
    monkeypatch.setattr(registry, "choose", lambda *_: WhereItRuns())
    with LocalCluster(n_workers=1, processes=False, protocol="tcp://", **LOCAL) as cluster:
        cli(f"reconstruct c.npz --no-align --snapshots :2 -o out.npy --scheduler {cluster.scheduler_address}")
    assert (record("out.npy")["device"], record("out.npy")["settings"]) == ("cpu", {"precision": "other"})


def test_a_killed_worker_loses_nothing(spawn):
    with LocalCluster(n_workers=2, **LOCAL) as cluster, Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))
        process = spawn(f"{SLOW} --scheduler {cluster.scheduler_address}")
        wait_for_progress(process)
        psutil.Process(victim).kill()
        assert process.wait(120) == 0, process.communicate()
    np.testing.assert_array_equal(np.load("out.npy"), whole(method="gap-tv", iterations=2500))


@pytest.fixture
def dask():
    """Starts a scheduler or a worker that nothing restarts."""
    started = []

    def start(role, prelude=""):
        options = "--port 0" if role == "scheduler" else "--no-nanny --nthreads 1"
        line = f"{options} --host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file s.json"
        script = f"{prelude}\nfrom distributed.cli.dask_{role} import main\nmain()"
        started.append(subprocess.Popen([sys.executable, "-c", script, *line.split()], stderr=subprocess.DEVNULL))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def address():
    with Client(scheduler_file="s.json", set_as_default=False) as client:
        return client.scheduler.address


def test_a_run_ends_with_one_message_when_its_last_worker_or_its_scheduler_dies(cli, spawn, dask, monkeypatch):
    monkeypatch.setattr(clusters, "_WORKERLESS_SECONDS", 1)
    scheduler, worker = dask("scheduler"), dask("worker")
    run = f"{SLOW} --resume --scheduler {address()}"
    threading.Thread(target=lambda: (wait_for_progress(worker), worker.kill())).start()
    assert "has had no worker" in cli.run(run).err

    dask("worker")
    process = spawn(run)
    while "on a Dask cluster" not in (line := process.stderr.readline()):
        assert line.startswith("warning: "), line
    scheduler.kill()
    said = process.communicate(timeout=100)[1]
    assert (process.returncode, "Traceback" in said, "The cluster failed" in said) == (1, False, True), said
    assert "from snapshot" in cli(f"{SLOW} --resume").err
    assert Path("out.npy").exists()


def test_a_scheduler_without_scitool_is_named(cli, dask):
    dask("scheduler", "import sys; sys.modules['scitool'] = None")
    assert "scheduler cannot import scitool" in cli.refuses(f"{SLOW} --scheduler {address()}")
