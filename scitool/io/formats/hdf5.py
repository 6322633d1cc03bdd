"""HDF5 files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py

from scitool.io.formats.stored import RECORD_NAME, Container, Stored

_CHUNK_CACHE_BYTES = 2**26  # Compressed chunks often span many snapshots.


def datasets(path: Path) -> tuple[h5py.File, Iterator[tuple[str, h5py.Dataset]]]:
    file = h5py.File(path, "r", rdcc_nbytes=_CHUNK_CACHE_BYTES, rdcc_nslots=10_007, locking=False)
    names: list[str] = []
    file.visit(names.append)
    return file, (
        (name, file[name]) for name in names if isinstance(file[name], h5py.Dataset) and file[name].shape is not None
    )


def read(path: Path) -> Container:
    file, found = datasets(path)
    arrays, texts = [], {name: _text(value) for name, value in file.attrs.items() if isinstance(value, str | bytes)}
    for name, dataset in found:
        if h5py.check_string_dtype(dataset.dtype) and dataset.shape == ():
            texts[name] = _text(dataset[()])
        else:
            arrays.append(Stored(path, name, dataset.shape, dataset.dtype, "time first", dataset.__getitem__))
    return Container(path, "HDF5", arrays, texts)


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def reserve(path: Path, name: str, shape: tuple[int, ...]) -> int:
    early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    early.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    with h5py.File(path, "w", locking=False) as file:
        return file.create_dataset(name, shape, "float32", dcpl=early).id.get_offset()


def add_record(path: Path, record: str) -> None:
    with h5py.File(path, "r+", locking=False) as file:
        file.attrs[RECORD_NAME] = record
