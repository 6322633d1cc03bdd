"""Writing on a share that has no locks."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from scitool import ScitoolError
from scitool.io.outputs import check_outputs, staged

fcntl = pytest.importorskip("fcntl", reason="Windows shares always have locks")


@pytest.fixture(params=[errno.ENOLCK, errno.ENOTSUP])
def lockless(request, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", refuse)


def test_a_run_writes_and_a_second_one_neither_joins_it_nor_sweeps_it_away(lockless):
    with staged(Path("x.npy"), force=False) as (file,):
        file.write_text("first")
        check_outputs([Path("y.npy")], [], force=False)
        with pytest.raises(ScitoolError, match="Another run is writing"), staged(Path("x.npy"), force=False):
            pass
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"x.npy": "first"}


def test_a_killed_runs_lock_does_not_block_the_next(lockless):
    script = f"""
import fcntl, os, pathlib
from scitool.io.outputs import staged
def refuse(*_):
    raise OSError({errno.ENOLCK}, "")
fcntl.flock = refuse
with staged(pathlib.Path("x.npy"), force=False):
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    with staged(Path("x.npy"), force=False) as (file,):
        file.write_text("second")
    assert [path.name for path in Path().iterdir()] == ["x.npy"]
