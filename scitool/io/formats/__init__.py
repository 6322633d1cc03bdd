"""Choosing a reader or a writer by a file's ending. Each format's library loads only when needed."""

import importlib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError
from scitool.io.formats import images, npy, raw
from scitool.io.formats.stored import Container, reading

if TYPE_CHECKING:
    from scitool.camera.profile import Sensor

HDF5_ENDINGS = (".h5", ".hdf5", ".hdf", ".he5")
VIDEO_ENDINGS = (".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".gif")
ARRAY_ENDINGS = (*images.TIFF_ENDINGS, ".mat", *HDF5_ENDINGS, ".npy", ".npz")
READABLE_ENDINGS = (*ARRAY_ENDINGS, *images.PICTURE_ENDINGS, *VIDEO_ENDINGS)


def _module(ending: str) -> Any:
    modules = {"mat": (".mat",), "hdf5": HDF5_ENDINGS, "tiff": images.TIFF_ENDINGS, "video": VIDEO_ENDINGS}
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
    """`sensor` describes a headerless file."""
    ending = path.suffix.lower()
    with reading(path):
        if path.is_dir():
            return images.read_folder(path)
        check_file(path)
        if ending in raw.RAW_ENDINGS:
            return raw.read(path, sensor)
        if ending not in READABLE_ENDINGS:
            raise ScitoolError(f"{path} has an unknown ending. Save it as MAT, HDF5, TIFF, NPY, NPZ, PNG, MP4 or RAW.")
        if ending in images.PICTURE_ENDINGS:
            return images.read_picture(path)
        reader = {".npy": npy.read_npy, ".npz": npy.read_npz}.get(ending) or _module(ending).read
        return reader(path)


def write_frames(path: Path, name: str, shape: tuple[int, ...], chunks: Iterable[Array], record: str) -> None:
    """Write time-first chunks as float32."""
    ending = path.suffix.lower()
    writer = {".npy": npy.write_npy, ".npz": npy.write_npz}.get(ending) or _module(ending).write
    writer(path, name, shape, chunks, record)
