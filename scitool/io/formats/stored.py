"""What every format's reader returns: the arrays in a file, described from its header and read on demand."""

import functools
import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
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
    axes: str = ""  # A letter for each, as tifffile has them, where the file names them.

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

    def at(self, axis: int, number: int) -> "Stored":
        """One entry of an axis, without that axis."""

        def fetch(index: Index) -> Array:
            return self.fetch((*index[:axis], slice(number, number + 1), *index[axis:])).squeeze(axis)

        shape, axes = self.shape[:axis] + self.shape[axis + 1 :], self.axes[:axis] + self.axes[axis + 1 :]
        return replace(self, shape=shape, axes=axes, fetch=fetch)


@dataclass(frozen=True, kw_only=True)
class Stated:
    """What a file says of its recording. Makers write 0 for what they do not know, so that counts as None."""

    frame_rate: float | None = None  # Images a second, as recorded.
    saved_every: int = 1  # Of the recorded images.
    exposure_ms: float | None = None
    bayer: str | None = None
    black_level: float | None = None
    white_level: float | None = None
    pixel_size_um: float | None = None
    quarter_turns: int = 0  # Anticlockwise, that make a phone's video upright.

    def __post_init__(self) -> None:
        for name in ("frame_rate", "exposure_ms", "black_level", "white_level", "pixel_size_um"):
            value = getattr(self, name)
            object.__setattr__(self, name, float(f"{value:.7g}") if value and 0 < value < math.inf else None)

    @property
    def period_ms(self) -> float | None:
        """From one saved image to the next."""
        return self.frame_rate and 1000 * self.saved_every / self.frame_rate

    def known(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value != getattr(Stated, name)}


@dataclass(frozen=True)
class Spacing:
    """When frames were taken, and how much of the scene a pixel covers, as far as is known."""

    times_ms: Sequence[float] | None = None
    pixel_size_um: float | None = None

    @property
    def interval_ms(self) -> float | None:
        """The usual one. Between snapshots there may be a longer gap."""
        return float(f"{np.median(np.diff(self.times_ms)):.9g}") if self.times_ms and len(self.times_ms) > 1 else None


UNSPACED = Spacing()


@dataclass(frozen=True)
class Container:
    """A file's arrays, and its texts by name."""

    path: Path
    format: str
    arrays: list[Stored]
    texts: dict[str, str] = field(default_factory=dict)
    stated: Stated = Stated()


def pictures(path: Path, count: int, picture: Callable[[int], Any]) -> Stored:
    """A camera's images, read one by one. The last is read now, so that a file that was cut off fails at once."""
    last = np.asarray(picture(count - 1))
    shape = (count, *last.shape)
    return Stored(path, "", shape, last.dtype, "pictures", functools.partial(from_pages, picture, shape, 1))


def from_pages(page: Callable[[int], Any], shape: tuple[int, ...], outer: int, index: Index) -> Array:
    """Part of an array that is stored as one page for each entry of its first `outer` axes."""
    wanted = [np.arange(*each.indices(side)) for each, side in zip(index, shape[:outer], strict=False)]
    numbers = np.ravel_multi_index(np.ix_(*wanted), shape[:outer]) if outer else np.array(0)
    parts = [np.asarray(page(int(number))).reshape(shape[outer:])[index[outer:]] for number in np.ravel(numbers)]
    return np.stack(parts).reshape(*np.shape(numbers), *parts[0].shape)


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
