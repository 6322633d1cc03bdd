"""Compiling, caching and calling kernels."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import platformdirs
import pytest

from scitool.kernels.cpu import correspondences
from scitool.kernels.cpu.runtime import cache, kernel, workers
from scitool.kernels.cpu.runtime.kernel import Kernel

NAME = correspondences.pad.name
FRAMES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
PADDED = np.pad(FRAMES, [(0, 0), *[(correspondences.MARGIN,) * 2] * 2], "edge")
needs_owners = pytest.mark.skipif(os.name != "posix", reason="Files have no owner and mode here.")


def padded_by(pad):
    padded = np.empty_like(PADDED)
    pad(len(FRAMES), FRAMES, padded)
    return padded


@pytest.fixture
def empty_cache(monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(Path("cache").resolve()))
    monkeypatch.setattr(kernel, "_workers", workers.Workers())


@pytest.fixture
def stored(empty_cache):
    cache.write(NAME, b"machine code")
    assert cache.read(NAME) == b"machine code"
    (path,) = Path("cache").glob("*/*")
    return path


@pytest.fixture
def installation(monkeypatch):
    """Stands for the package's folder of kernels."""
    folder = shutil.copytree(cache._KERNELS, Path("kernels").resolve(), ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(cache, "_KERNELS", folder)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: Path("home", name).resolve())
    return folder


@pytest.mark.parametrize("damage", [lambda _: b"", lambda whole: whole[:-1], lambda whole: whole[:-1] + b"!"])
def test_a_damaged_file_counts_as_missing(stored, damage):
    stored.write_bytes(damage(stored.read_bytes()))
    assert cache.read(NAME) is None


def test_another_kernels_file_counts_as_missing(stored):
    stored.rename(stored.with_name(stored.name.replace(NAME, "other")))
    assert cache.read("other") is None


@pytest.mark.parametrize("source", ["layout.py", "cpu/simd.py", "cpu/runtime/compiler.py"])
def test_an_edit_to_any_source_makes_the_cache_stale(installation, monkeypatch, source):
    cache.write(NAME, b"old")
    with (installation / source).open("a") as file:
        file.write("CHANGED = 1\n")
    cache.write(NAME, b"from either version")
    assert cache.read(NAME) == b"old"
    monkeypatch.setattr(cache, "VERSION", cache._current_version())
    assert cache.read(NAME) is None


def test_kernels_take_no_constant_from_outside_the_sources_that_key_the_cache():
    from test_imports import imported_names

    names = {name for path in cache._KERNELS.glob("cpu/**/*.py") for name in imported_names(path.read_text("utf-8"))}
    outside = [name for name in names if name.startswith("scitool.") and not name.startswith("scitool.kernels.")]
    assert {name.rpartition(".")[2] for name in outside} <= {
        "Array",
        "Floats",
        "as_floats",
        "aligned_floats",
        "thread_count",
        "run_on_threads",
    }


@needs_owners
def test_nothing_is_read_or_written_where_others_can_write(stored):
    stored.chmod(0o666)
    assert cache.read(NAME) is None
    stored.unlink()
    stored.parent.chmod(0o777)
    cache.write(NAME, b"machine code")
    assert not list(stored.parent.iterdir())


def test_a_read_only_installation_uses_the_users_cache(installation):
    (installation / "cpu" / "__pycache__").touch()  # Even root can make no folder inside a file.
    cache.write(NAME, b"machine code")
    assert cache.read(NAME) == b"machine code"
    assert list(Path("home").rglob(f"{NAME}.*"))


def test_a_kernel_runs_with_nowhere_to_write(empty_cache, installation):
    (installation / "cpu" / "__pycache__").touch()
    Path("home").touch()
    assert (padded_by(Kernel(correspondences.pad.function)) == PADDED).all()
    assert cache.read(NAME) is None


def test_a_full_disk_is_no_error_and_leaves_nothing(empty_cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "replace", full)
    cache.write(NAME, b"machine code")
    assert not list(Path("cache").glob("*/*"))


def test_a_folder_that_refuses_new_files_is_tried_once(stored, monkeypatch):
    tries = []

    def refusing(*given):
        tries.append(given)
        assert len(tries) == 1
        raise PermissionError(errno.EACCES, "Access is denied")

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refusing)
        cache.write(NAME, b"other code")
    assert (len(tries), cache.read(NAME)) == (1, b"machine code")


def test_a_kernel_is_compiled_here_if_no_other_process_can_start(stored, monkeypatch):
    stored.write_bytes(b"")
    monkeypatch.setattr(sys, "executable", str(Path("missing", "python").resolve()))
    assert (padded_by(Kernel(correspondences.pad.function)) == PADDED).all()
    assert cache.read(NAME)


@pytest.mark.parametrize("wrong", [FRAMES.astype(float), FRAMES[0], FRAMES[..., ::2], FRAMES.astype(">f4")])
def test_an_array_of_another_kind_is_refused(wrong):
    with pytest.raises(TypeError, match="A kernel takes"):
        correspondences.pad(2, wrong, np.empty_like(PADDED))


def test_every_kernel_of_the_default_is_prepared_before_its_first_call_and_no_other(long_capture):
    script = """
import numpy as np
from scitool.kernels.cpu.runtime import kernel
prepared, called, load = set(), set(), kernel.Kernel._load
kernel.prepare = lambda kernels: prepared.update(each.name for each in kernels)
kernel.Kernel._load = lambda self: (called.add(self.name), load(self))[1]
import scitool
meas, mask = np.load("c.npz").values()
scitool.reconstruct(meas[0], mask, device="cpu")
assert prepared == called, prepared ^ called
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert not done.returncode, done.stderr
