"""Safe writing: nothing is overwritten by accident, and a file has its final name only when whole."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from scitool.core.errors import ScitoolError, UnfinishedError
from scitool.io.formats import READABLE_ENDINGS
from scitool.io.formats.images import PICTURE_ENDINGS, TIFF_ENDINGS, listing

_FILE_ENDINGS = (*READABLE_ENDINGS, ".raw", ".ply", ".toml", ".csv", ".pdf", ".svg", ".safetensors")
_NUMBERED = re.compile(r"\d{4,}\.(png|bmp|ply|mm\.png)")  # Only a folder of these is ever replaced.


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path], force: bool) -> None:
    """Refuse, before any work, what could not or should not be written."""
    sources = {source.resolve() for source in inputs if source.exists()}
    identities = set(map(_identity, sources))  # These also match a hard link, or a name in other letter case.
    holders = {folder for source in sources for folder in source.parents}
    for output in outputs:
        with writing(output):
            target = output.resolve()
            is_input_image = target.parent in sources and target.suffix.lower() in PICTURE_ENDINGS + TIFF_ENDINGS
            if output.exists() and (_identity(target) in identities or target in holders or is_input_image):
                raise ScitoolError(f"{output} is an input, and inputs are never overwritten. Choose another output.")
            if output.is_dir() and output.suffix.lower() in _FILE_ENDINGS:
                raise ScitoolError(f"{output} is a folder. Give a file name.")
            if output.is_dir() and (strays := [each for each in listing(output) if not _NUMBERED.fullmatch(each.name)]):
                raise ScitoolError(f"{output} holds other files, such as {strays[0].name}. Choose a new folder.")
            if output.exists() and not force and not (output.is_dir() and not any(output.iterdir())):
                raise ScitoolError(f"{output} already exists. Add --force to replace it, or choose another output.")
            tempfile.TemporaryFile(dir=next(folder for folder in target.parents if folder.exists())).close()


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def staged(*outputs: Path, within: Path | None = None) -> Iterator[list[Path]]:
    """Yield a scratch path for each output. If the block succeeds they all take their names; otherwise none does."""
    scratches: list[Path] = []
    try:
        with writing(outputs[0]):
            for output in outputs:
                output.parent.mkdir(parents=True, exist_ok=True)
                scratches.append(
                    Path(tempfile.mkdtemp(prefix=".scitool-partial-", dir=within or output.parent)) / output.name
                )
            yield scratches
            for scratch in scratches:
                _flush(scratch)
            for scratch, output in zip(scratches, outputs, strict=True):
                if scratch.is_dir() and output.exists():
                    output.rename(scratch.parent / f"old-{output.name}")
                scratch.replace(output)
    finally:
        for scratch in scratches:
            shutil.rmtree(scratch.parent, ignore_errors=True)


def _flush(path: Path) -> None:
    if path.is_file():
        with path.open("rb+") as file:
            os.fsync(file.fileno())


@contextmanager
def writing(output: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnfinishedError(
            f"{output} cannot be written: {error.strerror or error}. Choose a writable folder with enough space."
        ) from error
