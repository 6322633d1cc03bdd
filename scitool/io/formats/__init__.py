"""Choosing a reader or a writer by a file's ending. Each format's library loads only when needed."""

import importlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scitool.core.arrays import Array, as_floats
from scitool.core.errors import ScitoolError
from scitool.io.formats import images, npy, raw
from scitool.io.formats.stored import Container, Stamp, reading

if TYPE_CHECKING:
    from scitool.camera.profile import Sensor

HDF5_ENDINGS = (".h5", ".hdf5", ".hdf", ".he5")
VIDEO_ENDINGS = (".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".gif")
ARRAY_ENDINGS = (*images.TIFF_ENDINGS, ".mat", *HDF5_ENDINGS, ".npy", ".npz")
# These hold their frames end to end, so a file can be laid out first and filled in over several runs.
FILLABLE_ENDINGS = (*images.TIFF_ENDINGS, *HDF5_ENDINGS, ".npy")
READABLE_ENDINGS = (*ARRAY_ENDINGS, *images.PICTURE_ENDINGS, *VIDEO_ENDINGS)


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
    """`FILE:NAME` -> the file and the name. A path that exists is taken whole, colons and all."""
    file, colon, name = spec.rpartition(":")
    if colon and Path(file).suffix.lower() in ARRAY_ENDINGS and not Path(spec).exists():
        return Path(file), name
    return Path(spec), None


def check_file(path: Path) -> None:
    if not path.exists():
        raise ScitoolError(f"{path} does not exist. Check the name and the folder.")
    if not path.is_file():
        raise ScitoolError(f"{path} is not a file. Name a file.")
    if not path.stat().st_size:
        raise ScitoolError(f"{path} is empty. Copy or save it again.")


def open_container(path: Path, sensor: "Sensor | None" = None) -> Container:
    """`sensor` describes a headerless file. Reading an array fails once the file is no longer the one opened here."""
    with reading(path):
        if path.is_dir():
            return images.read_folder(path)
        check_file(path)
        stamp = Stamp.of(path)
        container = _read(path, sensor)
    return replace(container, arrays=[replace(each, stamp=stamp) for each in container.arrays])


def _read(path: Path, sensor: "Sensor | None") -> Container:
    ending = path.suffix.lower()
    if ending in raw.RAW_ENDINGS:
        return raw.read(path, sensor)
    if ending not in READABLE_ENDINGS:
        raise ScitoolError(f"{path} has an unknown ending. Save it as MAT, HDF5, TIFF, NPY, NPZ, PNG, MP4 or RAW.")
    if ending in images.PICTURE_ENDINGS:
        return images.read_picture(path)
    reader = {".npy": npy.read_npy, ".npz": npy.read_npz}.get(ending) or _module(ending).read
    return reader(path)


def reserve_frames(path: Path, name: str, shape: tuple[int, ...]) -> int:
    """Lay out a file with one of FILLABLE_ENDINGS, and return the byte at which its float32 values go."""
    return _module(path.suffix.lower()).reserve(path, name, shape)


def add_record(path: Path, record: str) -> None:
    """Finish a file that was laid out and filled."""
    _module(path.suffix.lower()).add_record(path, record)


def write_frames(path: Path, name: str, shape: tuple[int, ...], chunks: Iterable[Array], record: str) -> None:
    """Write time-first chunks as float32."""
    ending = path.suffix.lower()
    if ending not in FILLABLE_ENDINGS:
        writer = npy.write_npz if ending == ".npz" else _module(ending).write
        writer(path, name, shape, chunks, record)
        return
    start = reserve_frames(path, name, shape)
    with path.open("rb+") as file:
        file.seek(start)
        file.writelines(as_floats(chunk).data for chunk in chunks)
    add_record(path, record)
