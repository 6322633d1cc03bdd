"""Hidden, locked folders beside an output, in which it is made."""

import os
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from scitool.core.errors import ScitoolError

PARTIAL_PREFIX = ".scitool-partial-"
_LOCK_NAME = "lock"
_LOCKLESS_SECONDS = 3600  # scitool 0.1.0 took no lock, so its folders count as abandoned only after this long.


def short_name(output: Path) -> str:
    """Hashed, so that a name of the greatest length still fits."""
    return f"{zlib.crc32(os.fsencode(output.name)):08x}"


@contextmanager
def locked(folder: Path, output: Path) -> Iterator[None]:
    """Make the folder and hold its lock. It is removed afterwards if it has been emptied.

    It is not `mkdtemp`'s, whose private permissions would stay with a file that is moved out of it on Windows.
    """
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK_NAME)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise ScitoolError(f"Another run is writing {output}. Wait for it, or choose another output.") from None
    try:
        yield
    finally:
        lock.release()  # First, since Windows cannot delete an open file.
        with suppress(OSError):
            (folder / _LOCK_NAME).unlink(missing_ok=True)
            folder.rmdir()


def empty(folder: Path) -> None:
    """Of all but its lock."""
    with suppress(OSError):
        for path in folder.iterdir():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)
            elif path.name != _LOCK_NAME:
                path.unlink()


def sweep(parent: Path) -> None:
    """Remove the partial files that killed jobs left here. A journal is not one of them."""
    with suppress(OSError):
        for folder in parent.glob(f"{PARTIAL_PREFIX}*"):
            with suppress(OSError, ScitoolError):
                if not folder.is_symlink() and ((folder / _LOCK_NAME).exists() or _is_old(folder)):
                    with locked(folder, folder):
                        empty(folder)


def _is_old(folder: Path) -> bool:
    return time.time() - max(path.stat().st_mtime for path in (folder, *folder.iterdir())) > _LOCKLESS_SECONDS
