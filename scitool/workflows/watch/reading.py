"""Opening one file that a camera may still be writing, and the signs that an image in it is not whole yet."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scitool.camera.profile import Sensor
from scitool.camera.stack import Stack
from scitool.core.arrays import Array, Floats, describe_shape
from scitool.core.errors import ScitoolError
from scitool.io.discovery import timeline
from scitool.io.discovery.source import Source
from scitool.io.formats import tiff  # noqa: F401 (loading it at the first file would miss a fast camera's next ones)
from scitool.io.formats.stored import Stamp, reading, unchanged

_MAPPED_ENDINGS = (".sif", ".spe")  # Their readers map the file, and a writer that shortens it would kill us.
_LEAST_BLANK = 16  # Pixels.
_FILLED_SHARE = 0.5


class NoCaptureError(ScitoolError):
    """The file is whole, but is no camera's."""


@dataclass(frozen=True)
class Images:
    """These are the images of one file, as it was when it was opened."""

    stack: Stack
    exposure_numbers: Array | None
    parts: tuple[str, ...]  # The other files of its set. Each of them opens as the whole recording.

    def image(self, index: int) -> Floats:
        """Read one image."""
        return self.stack.read(index, index + 1)[0]

    def missing_before(self, index: int) -> int:
        """Return how many exposures the file lacks just before this image."""
        numbers = self.exposure_numbers
        return 0 if numbers is None or not index else int(numbers[index] - numbers[index - 1]) - 1


@contextmanager
def opened(path: Path, sensor: Sensor, size: tuple[int, int] | None, picked: str) -> Iterator[Images]:
    """Yield a file's images, which must have this size. Reading one fails if the file has changed meanwhile."""
    with reading(path), ExitStack() as stack:  # A half-written header can trip up any step.
        readable = stack.enter_context(_copy_of(path)) if path.suffix.lower() in _MAPPED_ENDINGS else path
        source = Source.open(str(readable), sensor, picked)
        if source.kind in ("reconstruction", "uncertainty", "depth"):
            raise NoCaptureError(f"{path} is a result of scitool.")
        found = source.find("measurement")
        images = found.stack(size)
        if size not in (None, images.size):
            raise ScitoolError(
                f"{path} has images of {describe_shape(images.size)}, not {describe_shape(size or ())}. Set the "
                "camera back to that size, or watch another folder with the mask for the new one."
            )
        yield Images(images, timeline.exposure_numbers(found.stored), tuple(part.name for part in found.stored.parts))


@contextmanager
def _copy_of(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="scitool-", ignore_cleanup_errors=True) as folder:
        with unchanged(path, stamp_of(path)):
            copy = Path(shutil.copyfile(path, Path(folder, path.name)))
        try:
            yield copy
        except ScitoolError as error:
            raise type(error)(str(error).replace(str(copy), str(path))) from error


def stamp_of(path: Path) -> Stamp | None:
    """Return a file's stamp, or None if the file is not there."""
    try:
        return Stamp.of(path)
    except OSError:
        return None


def blank_end(image: Floats) -> int:
    """Return how many pixels look unwritten: some writers make a file of zeros at its full size, and then fill it.

    They may fill it downwards, upwards or by columns. A dark scene has zeros everywhere, and gives 0.
    """
    if not image.any():
        return image.size
    for lines in (image, image[::-1], image.T):
        if not lines[-1, -_LEAST_BLANK:].any():
            values = lines.ravel()
            written = values[: np.flatnonzero(values)[-1] + 1]
            if all(
                np.count_nonzero(each) >= _FILLED_SHARE * len(each) for each in (written, written[: lines.shape[1]])
            ):
                return len(values) - len(written)
    return 0
