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
_BLOCK_BYTES = 2**22

# Array files follow a convention that the shape can overrule. Pictures and videos are (T, H, W[, 3]) for certain.
Layout = Literal["time first", "time last", "pictures"]
Index = tuple[slice, ...]


@dataclass(frozen=True)
class Stamp:
    """A stamp is a file's identity, size and time of change. It shows whether the file was replaced or written to."""

    inode: int
    size: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        """Return the stamp that a file has now."""
        status = path.stat()
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)

    def check(self, path: Path) -> None:
        """Raise an error if the file is gone, or has changed since this stamp was taken."""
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
    """A stored array is one array in a file, with its axes in the file's own order."""

    path: Path
    name: str  # Empty where the format holds one nameless array.
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    layout: Layout
    fetch: Callable[[Index], Array]
    stamp: Stamp | None = None
    axes: str = ""  # A letter for each, as tifffile has them, where the file names them.
    has_true_channels: bool = False  # Many writers label any third axis C. Here the label can be believed.
    is_main: bool = False  # The file marks it as its main data, as NeXus does with `signal`.
    parts: tuple[Path, ...] = ()  # Other files that hold some of its values.
    # These three have an entry for each image, and so the shape of the array's leading axes.
    times_ms: Array | None = None  # The file's time stamps.
    exposure_numbers: Array | None = None  # Each image's place in the recording, where the file lacks some.
    is_written: Array | None = None  # False for an absent image, which cannot be read.

    @property
    def label(self) -> str:
        """Messages name the array by this text, which the user can type to pick it."""
        return f"{self.path}:{self.name}" if self.name else str(self.path)

    @property
    def holds_images(self) -> bool:
        """This is true for numbers with at least two axes longer than 1."""
        return self.dtype.kind in "biufc" and all(self.shape) and sum(side > 1 for side in self.shape) >= 2

    def read(self, axis: int = 0, start: int = 0, stop: int | None = None) -> Array:
        """Read the entries from `start` to `stop` along one axis."""
        index = tuple(slice(start, stop) if each == axis else slice(None) for each in range(len(self.shape)))
        with unchanged(self.path, self.stamp):
            return self.fetch(index)

    def at(self, axis: int, number: int) -> "Stored":
        """Return the array that is left when one entry of an axis is picked."""

        def fetch(index: Index) -> Array:
            return self.fetch((*index[:axis], slice(number, number + 1), *index[axis:])).squeeze(axis)

        def picked(values: Array | None) -> Array | None:
            return values if values is None or axis >= values.ndim else np.asarray(values.take(number, axis))

        return replace(
            self,
            shape=self.shape[:axis] + self.shape[axis + 1 :],
            axes=self.axes[:axis] + self.axes[axis + 1 :],
            fetch=fetch,
            times_ms=picked(self.times_ms),
            exposure_numbers=picked(self.exposure_numbers),
            is_written=picked(self.is_written),
        )


@dataclass(frozen=True, kw_only=True)
class Stated:
    """These are the settings that a file states for its recording. Makers write 0 for unknown, so 0 becomes None."""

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
        """This is the usual time from one saved image to the next."""
        return self.frame_rate and 1000 * self.saved_every / self.frame_rate

    def known(self) -> dict[str, Any]:
        """Return the settings that the file does state, by name."""
        return {name: value for name, value in asdict(self).items() if value != getattr(Stated, name)}


@dataclass(frozen=True)
class Spacing:
    """The spacing says when frames were taken, and how much of the scene a pixel covers, as far as is known."""

    times_ms: Sequence[float] | None = None
    pixel_size_um: float | None = None

    @property
    def interval_ms(self) -> float | None:
        """This is the usual time between frames. Between snapshots there may be a longer one."""
        return float(f"{np.median(np.diff(self.times_ms)):.9g}") if self.times_ms and len(self.times_ms) > 1 else None


UNSPACED = Spacing()


@dataclass(frozen=True)
class Container:
    """A container is an opened file: its arrays, its texts by name, and what it states about the recording."""

    path: Path
    format: str
    arrays: list[Stored]
    texts: dict[str, str] = field(default_factory=dict)
    stated: Stated = Stated()
    missing: dict[str, str] = field(default_factory=dict)  # By name, the message for each array that lacks a part.
    is_growing: bool = False  # Its writer may add images while it is read, and leaves the earlier ones alone.

    @property
    def parts(self) -> set[Path]:
        """These are the other files that hold its arrays' values."""
        return {part for each in self.arrays for part in each.parts}


def pictures(path: Path, count: int, picture: Callable[[int], Any], times_ms: Array | None = None) -> Stored:
    """Describe a camera's images, which are read one by one. The last is read now, to find a file that is cut off."""
    last = np.asarray(picture(count - 1))
    shape = (count, *last.shape)
    fetch = functools.partial(from_pages, picture, shape, 1)
    return Stored(path, "", shape, last.dtype, "pictures", fetch, times_ms=times_ms)


def from_pages(page: Callable[[int], Any], shape: tuple[int, ...], outer: int, index: Index) -> Array:
    """Read part of an array that is stored as one page for each entry of its first `outer` axes."""
    wanted = [np.arange(*each.indices(side)) for each, side in zip(index, shape[:outer], strict=False)]
    numbers = np.ravel_multi_index(np.ix_(*wanted), shape[:outer]) if outer else np.array(0)
    parts = [np.asarray(page(int(number))).reshape(shape[outer:])[index[outer:]] for number in np.ravel(numbers)]
    return np.stack(parts).reshape(*np.shape(numbers), *parts[0].shape)


def read_part(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], index: Index) -> Array:
    """Read part of an array that lies in C order from byte `offset` on.

    A memory map would be simpler, but it kills the process if a writer shortens the file meanwhile.
    """
    wanted, inner = range(shape[0])[index[0]], math.prod(shape[1:])
    size = inner * dtype.itemsize
    is_whole = all(len(range(side)[each]) == side for each, side in zip(index[1:], shape[1:], strict=False))
    if size > _BLOCK_BYTES and not is_whole and wanted:
        return np.stack([read_part(path, offset + n * size, shape[1:], dtype, index[1:]) for n in wanted])
    length = 1 if wanted.step != 1 else max(len(wanted) if is_whole else _BLOCK_BYTES // max(size, 1), 1)
    parts = []
    for block in (wanted[n : n + length] for n in range(0, max(len(wanted), 1), length)):
        values = np.fromfile(path, dtype, len(block) * inner, offset=offset + block.start * size)
        parts.append(np.ascontiguousarray(values.reshape(len(block), *shape[1:])[:, *index[1:]]))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def read_whole(shape: tuple[int, ...], subject: str, load: Callable[[], Array]) -> Callable[[Index], Array]:
    """Return a `fetch` for a format that cannot be read in part. It loads the array once, on first use."""
    load_once = functools.cache(load)

    def fetch(index: Index) -> Array:
        limits.check_values(shape, subject)
        return load_once()[index]

    return fetch


def lacks_part(path: Path | str, part: str) -> str:
    """Return the message for a file whose values are in another file that is not there."""
    return f"{path} keeps some of its images in {part}, which is missing. Put it back, under that name."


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
        if isinstance(error, FileNotFoundError) and error.filename and path.exists():
            raise ScitoolError(lacks_part(path, Path(error.filename).name)) from error
        is_bytes = error.args and isinstance(error.args[0], bytes)  # As LibRaw's messages are.
        detail = textwrap.shorten(error.args[0].decode("latin-1") if is_bytes else str(error), 160, placeholder=" ...")
        if not any(map(str.isalpha, detail)):  # A bare index or key tells a user nothing.
            detail = f"its reader failed with {type(error).__name__}"
        raise ScitoolError(
            f"{path} is cut off, damaged or not what its ending says ({detail}). Copy or save it again."
        ) from error
