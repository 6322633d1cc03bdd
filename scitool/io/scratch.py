"""Hidden, locked folders beside an output, in which it is made."""

import errno
import os
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from scitool.core.errors import ScitoolError

PARTIAL_PREFIX = ".scitool-partial-"
_LOCK_NAME, _SOFT_LOCK_NAME = "lock", "soft-lock"
_NO_LOCKS = (errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)  # From some NFS, SMB and cluster file systems.
_LOCKLESS_SECONDS = 3600  # A folder that has no lock file counts as abandoned only after this long.


def short_name(output: Path) -> str:
    """Return a hash of an output's name, so that the folder of even the longest name has one that fits."""
    return f"{zlib.crc32(os.fsencode(output.name)):08x}"


@contextmanager
def locked(folder: Path, output: Path) -> Iterator[None]:
    """Make the folder and hold its lock. It is removed afterwards if it has been emptied.

    It is not `mkdtemp`'s, whose private permissions would stay with a file that is moved out of it on Windows.
    """
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = _acquired(folder)
    except Timeout as error:
        # A soft lock is broken by itself only on the computer whose process has died.
        remedy = f" If that run was killed, delete {error.lock_file}." * error.lock_file.endswith(_SOFT_LOCK_NAME)
        raise ScitoolError(f"Another run is writing {output}. Wait for it, or choose another output.{remedy}") from None
    try:
        yield
    finally:
        lock.release()  # First, since Windows cannot delete an open file.
        with suppress(OSError):
            (folder / _LOCK_NAME).unlink(missing_ok=True)
            folder.rmdir()


def _acquired(folder: Path) -> BaseFileLock:
    """Take the system's lock, or on a share that has none, a soft lock: a file that only one run can create."""
    lock: BaseFileLock = FileLock(folder / _LOCK_NAME)
    try:
        lock.acquire(blocking=False)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        lock = SoftFileLock(folder / _SOFT_LOCK_NAME)
        lock.acquire(timeout=0.5)  # The first attempt only clears a dead run's lock.
    return lock


def empty(folder: Path) -> None:
    """Delete everything in the folder except its lock files."""
    with suppress(OSError):
        for path in folder.iterdir():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)
            elif path.name not in (_LOCK_NAME, _SOFT_LOCK_NAME):
                path.unlink()


def sweep(parent: Path) -> None:
    """Remove the partial files that killed jobs left here. A journal is not one of them."""
    with suppress(OSError):
        for folder in parent.glob(f"{PARTIAL_PREFIX}*"):
            with suppress(OSError, ScitoolError):
                if not folder.is_symlink() and (_has_lock_file(folder) or _is_old(folder)):
                    with locked(folder, folder):
                        empty(folder)


def _has_lock_file(folder: Path) -> bool:
    return any((folder / name).exists() for name in (_LOCK_NAME, _SOFT_LOCK_NAME))


def _is_old(folder: Path) -> bool:
    return time.time() - max(path.stat().st_mtime for path in (folder, *folder.iterdir())) > _LOCKLESS_SECONDS
