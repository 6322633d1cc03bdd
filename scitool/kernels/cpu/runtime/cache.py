"""Keeping kernels' machine code on disk. A file that is stale, damaged or another user's counts as missing."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import llvmlite

from scitool.kernels.cpu.runtime import processor

_KERNELS = Path(__file__).parents[2]
_HAS_OWNERS = os.name == "posix"  # On Windows, a user's own folders are private already.
_OTHERS_MAY_WRITE = 0o022
_SEAL_BYTES = hashlib.sha256().digest_size


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _current_version() -> str:
    sources = _KERNELS / "layout.py", *sorted(_KERNELS.glob("cpu/**/*.py"))
    return _digest(_MACHINE, *(hashlib.sha256(path.read_bytes()).digest() for path in sources))


# Machines of several kinds may share a folder, so this is in each file's name.
_MACHINE = _digest(processor.TRIPLE, processor.NAME, processor.FEATURES, llvmlite.__version__)
VERSION = _current_version()


def read(name: str) -> bytes | None:
    """Return a kernel's machine code, if it was stored whole from these sources and for this processor."""
    for folder in _folders():
        with suppress(OSError), (folder / f"{name}.{_MACHINE}").open("rb") as file:
            if _is_trusted(os.fstat(file.fileno())):
                seal, code = file.read(_SEAL_BYTES), file.read()
                if seal == _seal(name, code):
                    return code
    return None


def write(name: str, code: bytes) -> None:
    """Store a kernel's machine code in the first folder that takes it. If none does, the next run compiles again."""
    for folder in _folders():
        with suppress(OSError):
            if _current_version() != VERSION:  # scitool was upgraded while it ran, so the code may be of either.
                return
            folder.mkdir(0o755, parents=True, exist_ok=True)
            if _is_trusted(folder.stat()):
                return _replace(folder / f"{name}.{_MACHINE}", _seal(name, code) + code)


def _folders() -> Iterator[Path]:
    own = f"scitool-{_digest(str(_KERNELS))}"  # Two installations would otherwise replace each other's files.
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, own)
        return
    yield _KERNELS / "cpu" / "__pycache__" / "machine-code"

    import platformdirs

    with suppress(KeyError, RuntimeError, OSError):  # A user may have no home.
        if (home := platformdirs.user_cache_path("scitool")).is_absolute():
            yield home / own


def _is_trusted(status: os.stat_result) -> bool:
    """Return whether only this user, or the one who installed scitool, can have written a file or folder."""
    if not _HAS_OWNERS:
        return True
    return status.st_uid in (os.geteuid(), _KERNELS.stat().st_uid) and not status.st_mode & _OTHERS_MAY_WRITE


def _seal(name: str, code: bytes) -> bytes:
    return hashlib.sha256(f"{VERSION} {name} ".encode() + code).digest()


def _replace(path: Path, content: bytes) -> None:
    # On Windows, `mkstemp` would take a refusal for a name in use, and try two billion others.
    partial = path.with_name(uuid.uuid4().hex)
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
        partial.chmod(0o644)  # Other users of this installation may read it.
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
