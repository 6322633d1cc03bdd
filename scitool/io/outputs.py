"""Safe writing: nothing is overwritten by accident, and a file has its final name only when whole."""

import errno
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from scitool.core.errors import ScitoolError, UnfinishedError
from scitool.core.wording import option
from scitool.io import scratch
from scitool.io.formats import READABLE_ENDINGS
from scitool.io.formats.images import PICTURE_ENDINGS, TIFF_ENDINGS, listing

_FILE_ENDINGS = (*READABLE_ENDINGS, ".raw", ".ply", ".toml", ".csv", ".pdf", ".svg", ".safetensors")
_NUMBERED = re.compile(r"\d{4,}\.(png|bmp|ply|mm\.png)")  # Only a folder of these is ever replaced.
NO_ROOM = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "your disk quota is used up",
    errno.EFBIG: "the file would be larger than this disk or account allows",
}
# Windows has no text for a used-up quota, which it reports as a full disk. Its "Unknown error" would match any.
_NO_ROOM_TEXTS = {code: text for code in NO_ROOM if not (text := os.strerror(code)).startswith("Unknown")}
_FULL_BYTES = 2**20


class OutputCheck:
    """This check refuses, before any work, an output that could not or should not be written."""

    def __init__(self, inputs: Iterable[Path] = ()) -> None:
        self._sources: set[Path] = set()
        self._identities: set[tuple[int, int]] = set()  # These also match a hard link, or a name in other letter case.
        self._holders: set[Path] = set()
        self._tried: set[Path] = set()
        self.protect(inputs)

    def protect(self, inputs: Iterable[Path]) -> None:
        """Add inputs, which no output may overwrite."""
        for source in (each.resolve() for each in inputs if each.exists()):
            self._sources.add(source)
            self._identities.add(_identity(source))
            self._holders.update(source.parents)

    def __call__(self, outputs: Iterable[Path], force: bool) -> None:
        for output in outputs:
            with writing(output):
                target = output.resolve()
                if output.exists() and self._is_input(target):
                    raise ScitoolError(
                        f"{output} is an input, and inputs are never overwritten. Choose another output."
                    )
                if output.is_dir() and output.suffix.lower() in _FILE_ENDINGS:
                    raise ScitoolError(f"{output} is a folder. Give a file name.")
                if output.is_dir() and (
                    strays := [each for each in listing(output) if not _NUMBERED.fullmatch(each.name)]
                ):
                    raise ScitoolError(f"{output} holds other files, such as {strays[0].name}. Choose a new folder.")
                _check_free(output, force)
                if target.parent not in self._tried:
                    _try_writing(output, target)
                    scratch.sweep(target.parent)
                    self._tried.add(target.parent)

    def _is_input(self, target: Path) -> bool:
        is_input_image = target.parent in self._sources and target.suffix.lower() in PICTURE_ENDINGS + TIFF_ENDINGS
        return _identity(target) in self._identities or target in self._holders or is_input_image


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path], force: bool) -> None:
    """Raise an error if an output is an input, exists without `force`, or is in a folder that cannot be written."""
    OutputCheck(inputs)(outputs, force)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _check_free(output: Path, force: bool) -> None:
    if not force and output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise ScitoolError(
            f"{output} already exists. Add {option('force', True)} to replace it, or choose another output."
        )


def _try_writing(output: Path, target: Path) -> None:
    """Make and remove a folder. On Windows, `TemporaryFile` would take a refusal for a name in use, and retry."""
    folder = next((each for each in target.parents if each.exists()), None)
    if folder is None:
        raise ScitoolError(f"{output} is on {target.anchor}, which is not there. Connect it, or choose another output.")
    probe = folder / f".scitool-probe-{uuid.uuid4().hex}"
    probe.mkdir()
    probe.rmdir()


@contextmanager
def staged(*outputs: Path, force: bool, made: Mapping[Path, Path] | None = None) -> Iterator[list[Path]]:
    """Yield a scratch path for each output. If the block succeeds, they take their names in order.

    `made` gives the file of an output that is made elsewhere. It stays there if anything fails.
    """
    with writing(outputs[0]), ExitStack() as stack:
        folders = [output.with_name(scratch.PARTIAL_PREFIX + scratch.short_name(output)) for output in outputs]
        for folder, output in zip(folders, outputs, strict=True):
            stack.enter_context(scratch.locked(folder, output))
            stack.callback(scratch.empty, folder)
            scratch.empty(folder)
            (folder / "new").mkdir()
            _check_free(output, force)  # Another run may have finished since the first check.
        files = [
            (made or {}).get(each, folder / "new" / each.name) for folder, each in zip(folders, outputs, strict=True)
        ]
        with writing(outputs[0]):  # While the partial files are still there to fill the disk.
            yield files
            for file in files:
                _flush(file)
        for output in outputs:
            _check_free(output, force)
        for file, folder, output in zip(files, folders, outputs, strict=True):
            _publish(file, output, folder / "old")


def _flush(path: Path) -> None:
    if path.is_file():
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def _publish(file: Path, output: Path, aside: Path) -> None:
    try:
        if file.is_dir() and output.exists():
            output.rename(aside)
        file.replace(output)
    except PermissionError as error:
        if aside.exists():
            aside.rename(output)
        raise UnfinishedError(
            f"{output} cannot be replaced: it is open in another program, or read-only. Close it there, and try again."
        ) from error


@contextmanager
def writing(output: Path) -> Iterator[None]:
    """Turn whatever a format's library raises on a full or forbidden disk into one message."""
    try:
        yield
    except ScitoolError:
        raise
    except Exception as error:
        if cause := _lack_of_room(error, output):
            raise UnfinishedError(f"{output} cannot be written: {cause}. Make room, or choose another disk.") from error
        if not isinstance(error, OSError):
            raise
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise UnfinishedError(f"{output} cannot be written: {cause}. Choose a folder that you can write in.") from error


def _lack_of_room(error: BaseException | None, output: Path) -> str | None:
    """Libraries bury the system's error in their own, or in its text. NumPy only says that a write fell short."""
    fell_short = False
    while error:
        for code, text in _NO_ROOM_TEXTS.items():
            if getattr(error, "errno", None) == code or text in str(error):
                return NO_ROOM[code]
        fell_short |= isinstance(error, OSError) and "requested and" in str(error)
        error = error.__cause__ or error.__context__
    if not fell_short:
        return None
    return NO_ROOM[errno.ENOSPC if shutil.disk_usage(output.parent).free < _FULL_BYTES else errno.EFBIG]
