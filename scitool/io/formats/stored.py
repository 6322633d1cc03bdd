"""What every format's reader returns: the arrays in a file, described from its header and read on demand."""

import functools
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from scitool.core import limits
from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError

RECORD_NAME = "scitool_record"

# Array files follow a convention that the shape can overrule. Pictures and videos are (T, H, W[, 3]) for certain.
Layout = Literal["time first", "time last", "pictures"]
Index = tuple[slice, ...]


@dataclass(frozen=True)
class Stamp:
    """What tells that a file has been replaced or written to."""

    inode: int
    size: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        status = path.stat()
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)

    def check(self, path: Path) -> None:
        if not path.exists():
            raise ScitoolError(f"{path} went away while it was being read. Bring it back, and try again.")
        if Stamp.of(path) != self:
            raise ScitoolError(
                f"{path} was replaced or changed while it was being read. Wait until it is whole, and try again."
            )


@contextmanager
def unchanged(path: Path, stamp: Stamp | None) -> Iterator[None]:
    """Read a file, and then make sure that it was the stamped one. That also explains a read that failed."""
    with reading(path):
        try:
            yield
        finally:
            if stamp:
                stamp.check(path)


@dataclass(frozen=True, eq=False)
class Stored:
    """An array as a file has it."""

    path: Path
    name: str  # Empty where the format holds one nameless array.
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    layout: Layout
    fetch: Callable[[Index], Array]
    stamp: Stamp | None = None

    @property
    def label(self) -> str:
        return f"{self.path}:{self.name}" if self.name else str(self.path)

    @property
    def holds_images(self) -> bool:
        return self.dtype.kind in "biufc" and all(self.shape) and sum(side > 1 for side in self.shape) >= 2

    def read(self, axis: int = 0, start: int = 0, stop: int | None = None) -> Array:
        index = tuple(slice(start, stop) if each == axis else slice(None) for each in range(len(self.shape)))
        with unchanged(self.path, self.stamp):
            return self.fetch(index)


@dataclass(frozen=True)
class Container:
    """A file's arrays, and its texts by name."""

    path: Path
    format: str
    arrays: list[Stored]
    texts: dict[str, str] = field(default_factory=dict)


def read_whole(shape: tuple[int, ...], subject: str, load: Callable[[], Array]) -> Callable[[Index], Array]:
    """A `fetch` for formats that cannot be read in part."""
    load_once = functools.cache(load)

    def fetch(index: Index) -> Array:
        limits.check_values(shape, subject)
        return load_once()[index]

    return fetch


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises on a bad file into one message."""
    try:
        yield
    except (ScitoolError, MemoryError):
        raise
    except PermissionError as error:
        raise ScitoolError(f"{path} cannot be read: permission denied. Change its permissions.") from error
    except Exception as error:
        detail = textwrap.shorten(str(error), 160, placeholder=" ...") or type(error).__name__
        raise ScitoolError(
            f"{path} is cut off, damaged or not what its ending says ({detail}). Copy or save it again."
        ) from error
