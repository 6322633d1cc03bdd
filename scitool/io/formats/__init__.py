"""Choosing a reader or a writer by a file's ending. Each format's library loads only when needed."""

import importlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scitool.core.arrays import Array, as_floats
from scitool.core.errors import ScitoolError
from scitool.io.formats import cameras, folders, images, npy, raw
from scitool.io.formats.stored import UNSPACED, Container, Spacing, Stamp, reading

if TYPE_CHECKING:
    from scitool.camera.profile import Sensor

HDF5_ENDINGS = (".h5", ".hdf5", ".hdf", ".he5", ".nxs", ".nx5")
VIDEO_ENDINGS = (".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".gif")
ARRAY_ENDINGS = (*images.TIFF_ENDINGS, ".mat", *HDF5_ENDINGS, ".npy", ".npz")
CAPTURE_ENDINGS = (*ARRAY_ENDINGS, *cameras.ENDINGS, *raw.RAW_ENDINGS)
READABLE_ENDINGS = (*ARRAY_ENDINGS, *cameras.ENDINGS, *images.PICTURE_ENDINGS, *VIDEO_ENDINGS)


def _module(ending: str) -> Any:
    modules = {
        "npy": (".npy",),
        "mat": (".mat",),
        "hdf5": HDF5_ENDINGS,
        "tiff": images.TIFF_ENDINGS,
        "video": VIDEO_ENDINGS,
    }
    return importlib.import_module(f"{__name__}.{next(name for name in modules if ending in modules[name])}")


def split_spec(spec: str) -> tuple[Path, str | None]:
    """Split `FILE:NAME` into the file and the name. A path that exists is taken whole, colons and all."""
    file, colon, name = spec.rpartition(":")
    if colon and Path(file).suffix.lower() in ARRAY_ENDINGS + cameras.FITS_ENDINGS and not Path(spec).exists():
        return Path(file), name
    return _pixels_of(Path(spec)), None


def _pixels_of(path: Path) -> Path:
    """A Photron header stands for the file of pixels beside it."""
    is_header = path.suffix.lower() in cameras.PHOTRON_HEADER_ENDINGS and path.is_file()
    return cameras.beside(path, (".mraw",)) if is_header else path


def check_file(path: Path) -> None:
    """Raise an error unless the path is a file with something in it."""
    if not path.exists():
        raise ScitoolError(f"{path} does not exist. Check the name and the folder.")
    if not path.is_file():
        raise ScitoolError(f"{path} is not a file. Name a file.")
    if not path.stat().st_size:
        raise ScitoolError(f"{path} is empty. Copy or save it again.")


def open_container(path: Path, sensor: "Sensor | None" = None) -> Container:
    """Open a file or a folder of images. `sensor` describes a file that has no header.

    Reading one of its arrays fails once the file is no longer the one that was opened here.
    """
    with reading(path):
        if path.is_dir():
            return folders.read(path)
        check_file(path)
        stamp = Stamp.of(path)
        container = _read(path, sensor)
    if container.is_growing:
        return container
    return replace(container, arrays=[replace(each, stamp=stamp) for each in container.arrays])


def _read(path: Path, sensor: "Sensor | None") -> Container:
    ending = path.suffix.lower()
    if ending in raw.RAW_ENDINGS:
        return raw.read(path, sensor)
    if ending not in READABLE_ENDINGS:
        raise ScitoolError(
            f"{path} has an unknown ending. Save it as MAT, HDF5, TIFF, NPY, NPZ, PNG, MP4 or RAW, or in the camera's "
            f"own format: {', '.join(cameras.ENDINGS)}."
        )
    if ending in cameras.ENDINGS:
        return cameras.read(path)
    if ending in images.PICTURE_ENDINGS:
        return images.read_picture(path)
    reader = {".npy": npy.read_npy, ".npz": npy.read_npz}.get(ending) or _module(ending).read
    return reader(path)


def is_fillable(path: Path, shape: tuple[int, ...]) -> bool:
    """Return whether a format keeps frames end to end, so that a file can be laid out first and filled in later."""
    if images.is_ome(path) and len(shape) == 4:
        return False  # It has a page for each colour.
    return path.suffix.lower() in (*images.TIFF_ENDINGS, *HDF5_ENDINGS, ".npy")


def reserve_frames(path: Path, name: str, shape: tuple[int, ...], spacing: Spacing) -> int:
    """Lay out a fillable file, and return the byte at which its float32 values go."""
    if path.suffix.lower() in images.TIFF_ENDINGS:
        return _tiff_writer().reserve(path, shape, spacing)
    return _module(path.suffix.lower()).reserve(path, name, shape)


def add_record(path: Path, record: str) -> None:
    """Finish a file that was laid out and filled, by adding its record."""
    ending = path.suffix.lower()
    (_tiff_writer() if ending in images.TIFF_ENDINGS else _module(ending)).add_record(path, record)


def write_frames(
    path: Path, name: str, shape: tuple[int, ...], chunks: Iterable[Array], record: str, spacing: Spacing = UNSPACED
) -> None:
    """Write time-first chunks of frames as float32, in the format that the ending names."""
    ending = path.suffix.lower()
    if is_fillable(path, shape):
        start = reserve_frames(path, name, shape, spacing)
        with path.open("rb+") as file:
            file.seek(start)
            file.writelines(as_floats(chunk).data for chunk in chunks)
        add_record(path, record)
    elif ending in images.TIFF_ENDINGS:
        frames = (frame for chunk in chunks for frame in chunk)
        _tiff_writer().write_for_fiji(path, shape, frames, spacing, record=record)
    else:
        writer = npy.write_npz if ending == ".npz" else _module(ending).write
        writer(path, name, shape, chunks, record)


def _tiff_writer() -> Any:
    return importlib.import_module(f"{__name__}.tiff_writer")
