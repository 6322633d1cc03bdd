"""The command's short cuts at its start and end lose nothing."""

import gc
import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np

from scitool.core import interpreter


def test_importing_finds_the_same_modules_and_leaves_no_trace(monkeypatch):
    monkeypatch.setattr(interpreter, "_is_whole_program", True)
    search, subjects = inspect.getmodule, (inspect.currentframe(), Path, sys, 3)
    with interpreter.importing():
        found = [inspect.getmodule(each) for each in subjects]
    assert found == [search(each) for each in subjects]
    assert inspect.getmodule is search
    assert gc.isenabled()


def test_the_quick_exit_waits_for_threads_and_handlers_and_keeps_their_output(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    script = """
import atexit, threading
from scitool.cli import main
atexit.register(print, "handler")
threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
main()
"""
    done = subprocess.run([sys.executable, "-c", script, "--version"], capture_output=True, text=True, check=True)
    assert done.stdout.split()[-2:] == ["thread", "handler"]


def test_a_file_that_a_users_method_leaves_open_is_written(spawn, long_capture):
    Path("mine.py").write_text(
        "log = open('log.txt', 'w')\ndef solve(meas, mask):\n    log.write('.')\n    return meas * mask\n"
    )
    process = spawn("reconstruct c.npz --method mine.py:solve --no-align -o x.npy")
    said = process.communicate()[1]
    assert process.returncode == 0, said
    assert Path("log.txt").read_text() == "." * 12


def test_the_program_gives_the_frames_that_a_plain_import_does(cli, spawn):
    cli("simulate --size 32x32 --snapshots 1")
    line = "reconstruct raw.mat --mask mask.mat --device cpu --precision float32 -o"
    cli(line, "plain.npy")
    process = spawn(f"{line} quick.npy")
    said = process.communicate()[1]
    assert process.returncode == 0, said
    np.testing.assert_allclose(np.load("quick.npy"), np.load("plain.npy"), atol=1e-2)
