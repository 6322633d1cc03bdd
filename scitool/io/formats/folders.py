"""A folder as one recording: an image in each file, or a set of files that belong together."""

import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from scitool.core.arrays import Array, describe_shape
from scitool.core.errors import ScitoolError, ScitoolWarning, warn
from scitool.io.formats import cameras, images, micro_manager, numbering
from scitool.io.formats.stored import Container, Index, Stamp, Stated, Stored, from_pages, reading, unchanged
from scitool.io.formats.time_stamps import frame_rate_of


def members(folder: Path) -> list[Path]:
    """Return a folder's images in natural order, or those in the subfolders of a Micro-Manager dataset."""
    if files := images.pictures_in(folder):
        return files
    inner = set(micro_manager.image_folders(folder))
    return [path for each in images.listing(folder) if each in inner for path in images.pictures_in(each)]


def is_one_recording(folder: Path) -> bool:
    """Return whether a folder opens as one stack, as opposed to holding a separate stack in each file."""
    files = members(folder)
    if any(path.suffix.lower() in images.PICTURE_ENDINGS for path in files):
        return True
    with suppress(ScitoolError), warnings.catch_warnings(action="ignore", category=ScitoolWarning):
        return bool(_as_set(files)) or (len(files) > 1 and images.decode(files[0]).size > 0)
    return False


def read(folder: Path) -> Container:
    """Open a folder as one recording."""
    files = members(folder)
    if not files:
        raise ScitoolError(f"{folder} holds no PNG or TIFF images. Name a file in it, or another folder.")
    if whole := _as_set(files):
        return whole
    arrangement = numbering.arranged(files, warn)
    present = [path for path in arrangement.files.flat if path]
    stored = _from_files(folder, arrangement)
    stated = cameras.read(present[0]).stated if present[0].suffix.lower() in cameras.ENDINGS else Stated()
    times: dict[Path, float] = {}
    for each in {path.parent for path in present}:
        times |= micro_manager.times_by_file(each)
    if times:
        times_ms = np.array([times.get(path) for path in arrangement.files.flat], float)
        stored = replace(stored, times_ms=times_ms.reshape(arrangement.files.shape))
        stated = replace(stated, frame_rate=frame_rate_of(times_ms.reshape(stored.shape[0], -1)[:, 0]))
    return Container(folder, f"folder of {len(present)} images", [stored], stated=stated)


def _as_set(files: list[Path]) -> Container | None:
    """Open the files as an OME set or a Micro-Manager dataset, if all but calibration files belong to it."""
    from scitool.io.formats import tiff

    files = [path for path in files if not numbering.has_other_role(path)] or files
    if not files or not all(images.is_ome(path) or "ndtiffstack" in path.name.lower() for path in files):
        return None
    with reading(files[0]), warnings.catch_warnings(record=True, action="always") as caught:
        container = tiff.read(files[0])
    is_set = container.parts or container.missing or container.format == "NDTiff"
    if not is_set or ({path.resolve() for path in files[1:]} - container.parts and not container.missing):
        return None
    for each in caught:
        warnings.warn(each.message, stacklevel=2)
    return container


def _from_files(folder: Path, arrangement: numbering.Arrangement) -> Stored:
    files = arrangement.files.ravel()
    stamps = {file: Stamp.of(file) for file in files if file}
    first_file = next(iter(stamps))
    first = images.decode(first_file)
    shape = (*arrangement.files.shape, *first.shape)

    def picture(number: int) -> Array:
        if not (file := files[number]):
            place = zip(arrangement.axes, np.unravel_index(number, arrangement.files.shape), strict=True)
            raise ScitoolError(
                f"{folder} lacks the image at {', '.join(f'{axis}={entry}' for axis, entry in place)}, counted from 0. "
                "Put it back, or move the other images of that time point out of the folder."
            )
        with unchanged(file, stamps[file]):
            values = first if file == first_file else images.decode(file)
        if (values.shape, values.dtype) != (first.shape, first.dtype):
            raise ScitoolError(
                f"{file} is {describe_shape(values.shape)} {values.dtype}, but {first_file.name} is "
                f"{describe_shape(first.shape)} {first.dtype}. Keep only the images of one sequence in the folder."
            )
        return values

    def fetch(index: Index) -> Array:
        return from_pages(picture, shape, arrangement.files.ndim, index)

    return Stored(
        folder,
        "",
        shape,
        first.dtype,
        "pictures",
        fetch,
        axes=arrangement.axes + "YXS"[: first.ndim] if len(arrangement.axes) > 1 else "",
        has_true_channels=True,
        exposure_numbers=arrangement.exposure_numbers,
        is_written=arrangement.files.astype(bool),
    )
