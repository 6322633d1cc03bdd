import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import settings
from processes import OWN_TERMINAL, heed_ctrl_c

from scitool import cli as command_line


def pytest_configure(config):
    """Parallel workers inherit these. With a thread for each core, each would only wait on the others."""
    if config.getoption("numprocesses", None):
        for library in ("OMP", "MKL", "OPENBLAS", "NUMBA"):
            os.environ.setdefault(f"{library}_NUM_THREADS", "1")


if not torch.cuda.is_available():  # The GPU's kernels then run on the CPU, slowly.
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))  # A user's method adds its folder.


class Cli:
    """Runs commands in this process. Any traceback fails the test."""

    def __init__(self, capsys):
        self._capsys = capsys

    def run(self, line, *more):
        with pytest.raises(SystemExit) as stop:
            command_line.run([*line.split(), *map(str, more)])
        printed = self._capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=printed.out, err=printed.err)

    def __call__(self, line, *more):
        result = self.run(line, *more)
        assert result.code == 0, result.err
        return result

    def refuses(self, line, *more):
        """The one message of a command that fails and leaves the folder as it was."""
        before = {path: path.stat().st_mtime_ns for path in Path().rglob("*") if path.is_file()}
        result = self.run(line, *more)
        assert result.code not in (0, None)
        assert before == {path: path.stat().st_mtime_ns for path in Path().rglob("*") if path.is_file()}
        (message,) = [each for each in result.err.splitlines() if each.startswith("error: ")]
        return message


@pytest.fixture
def cli(capsys):
    return Cli(capsys)


@pytest.fixture
def spawn():
    """Starts scitool as a real process, in a terminal of its own."""
    started = []
    heed_ctrl_c()

    def start(line, env=None, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": os.environ | (env or {})}
        command = [sys.executable, "-m", "scitool", *line.split()]
        started.append(subprocess.Popen(command, **pipes | OWN_TERMINAL | options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def serve(spawn):
    """Starts `view` or `watch`, and gives the process and the page's address."""

    def start(line):
        process = spawn(f"{line} --port 0 --no-browser")
        said = process.stdout.readline()
        assert "http://127.0.0.1:" in said, process.stderr.read()
        return process, re.search(r"http://\S+", said)[0]

    return start


@pytest.fixture
def shared():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the reference data in ../shared/data, which is not distributed")
    return folder


@pytest.fixture
def clips(monkeypatch):
    """A folder of three short clips, and a short validation."""
    from scitool.simulation.scene import generated_scene
    from scitool.training.video import task as video_task

    monkeypatch.setattr(video_task, "_VALIDATION_PATCHES", 3)
    Path("clips").mkdir()
    for seed in range(3):
        np.save(f"clips/{seed}.npy", generated_scene(10, (64, 64), True, seed).read())


@pytest.fixture
def long_capture():
    """c.npz, with twelve snapshots."""
    from scenes import capture

    meas, mask, _ = capture(snapshots=12, noise=3)
    np.savez("c.npz", meas=meas, mask=mask)
    return meas, mask
