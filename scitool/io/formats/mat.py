"""MATLAB files, v5 and v7.3. Time comes last in both."""

import math
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from scitool.core import limits
from scitool.core.arrays import Array, as_floats
from scitool.io.formats.stored import RECORD_NAME, Container, Index, Stored, pictures, read_whole

_V5_MAX_BYTES = 2**31 - 2**10
_INT8, _INT32, _UINT32, _SINGLE, _MATRIX, _SINGLE_CLASS = 1, 5, 6, 7, 14, 7
_CLASSES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def read(path: Path) -> Container:
    with path.open("rb") as file:
        major, _ = scipy.io.matlab.matfile_version(file)
    return _read_v73(path) if major == 2 else _read_v5(path)


def _read_v5(path: Path) -> Container:
    def load(name: str) -> Any:
        with path.open("rb") as file:
            return scipy.io.loadmat(file, variable_names=[name])[name]

    arrays: list[Stored] = []
    texts = {}
    for name, shape, kind in _variables(path):
        if kind == "char":
            limits.check_values(shape, f"{path}:{name}")
            texts[name] = "".join(load(name).ravel())
        elif kind == "cell" or (kind == "struct" and shape == (1, 1)):
            limits.check_values(shape, f"{path}:{name}")
            arrays += _members(path, name, load(name))
        else:
            fetch = read_whole(shape, f"{path}:{name}", partial(load, name))
            arrays.append(Stored(path, name, shape, np.dtype(_CLASSES.get(kind, object)), "time last", fetch))
    return Container(path, "MAT v5", arrays, texts)


def _variables(path: Path) -> list[tuple[str, tuple[int, ...], str]]:
    """SciPy cannot list a file with an object in it, such as a string or a table. The rest are listed one by one."""
    with path.open("rb") as file:
        with suppress(TypeError):
            return scipy.io.whosmat(file)
        found = []
        for _, variable in scipy.io.matlab.varmats_from_mat(file):
            with suppress(TypeError):
                found += scipy.io.whosmat(variable)
        return [each for each in found if not each[0].startswith("__")]


def _members(path: Path, name: str, value: Any) -> Iterator[Stored]:
    """The arrays in a struct or a cell array, named as v7.3 names them."""
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _members(path, f"{name}/{field}", value[field].item())
    elif value.dtype.hasobject and (cells := _cells(path, name, list(value.ravel("F")), np.asarray)):
        yield cells
    else:
        yield Stored(path, name, value.shape, value.dtype, "time last", value.__getitem__)


def _cells(path: Path, name: str, cells: list[Any], picture_in: Callable[[Any], Array]) -> Stored | None:
    """A cell array of pictures of one size, in MATLAB's order, as a stack."""
    if not all(getattr(each, "dtype", np.dtype(object)).kind in "biuf" for each in cells):
        return None
    if len({each.shape for each in cells}) != 1 or min(cells[0].shape, default=0) < 2:
        return None
    stored = pictures(path, len(cells), lambda number: picture_in(cells[number]))
    stored = replace(stored, name=name, dtype=np.result_type(*{each.dtype for each in cells}))
    if len(cells) == 1:
        return replace(stored.at(0, 0), layout="time last")
    return stored if stored.shape[3:] in ((), (3,)) else None


def _read_v73(path: Path) -> Container:
    from scitool.io.formats.hdf5 import datasets

    file, found = datasets(path)
    arrays, texts = [], {}
    for name, dataset in found:
        kind = dataset.attrs.get("MATLAB_class")
        if name.startswith("#"):  # MATLAB's own bookkeeping.
            continue
        if kind in (b"char", b"cell"):
            limits.check_values(dataset.shape, f"{path}:{name}")
        if kind == b"char":
            texts[name] = "".join(map(chr, dataset[()].ravel()))
        elif kind == b"cell" and dataset.dtype.hasobject:
            if cells := _cells(path, name, [file[each] for each in dataset[()].ravel()], lambda cell: cell[()].T):
                arrays.append(cells)
        else:
            fetch = partial(_read_reversed, dataset)
            arrays.append(Stored(path, name, dataset.shape[::-1], dataset.dtype, "time last", fetch))
    return Container(path, "MAT v7.3", arrays, texts)


def _read_reversed(dataset: Any, index: Index) -> Array:
    return dataset[index[::-1]].T


def write(path: Path, name: str, shape: tuple[int, ...], chunks: Iterable[Array], record: str) -> None:
    """Time is the slowest axis on disk in both versions, so frames are written as they come."""
    # MATLAB drops a last axis of length 1, and the field's code expects that of a single snapshot.
    sides = shape[1:] if shape[0] == 1 else (*shape[1:], shape[0])
    frames = (frame.T for chunk in chunks for frame in chunk)
    write_version = _write_v5 if 4 * math.prod(shape) <= _V5_MAX_BYTES else _write_v73
    write_version(path, name, sides, frames, record)


def _write_v5(path: Path, name: str, sides: tuple[int, ...], frames: Iterable[Array], record: str) -> None:
    """SciPy needs the whole array in memory, so the matrix element of the MAT-File Format is laid out here."""

    def element(kind: int, data: bytes) -> bytes:
        return struct.pack("II", kind, len(data)) + data + bytes(-len(data) % 8)

    size = 4 * math.prod(sides)
    head = element(_UINT32, struct.pack("II", _SINGLE_CLASS, 0)) + element(_INT32, np.array(sides, np.int32).tobytes())
    head += element(_INT8, name.encode()) + struct.pack("II", _SINGLE, size)
    with path.open("wb") as file:
        scipy.io.savemat(file, {RECORD_NAME: record})
        file.write(struct.pack("II", _MATRIX, len(head) + size + -size % 8) + head)
        file.writelines(as_floats(frame).data for frame in frames)
        file.write(bytes(-size % 8))


def _write_v73(path: Path, name: str, sides: tuple[int, ...], frames: Iterable[Array], record: str) -> None:
    import h5py
    import hdf5storage

    hdf5storage.savemat(str(path), {RECORD_NAME: record}, appendmat=False, store_python_metadata=False)
    with h5py.File(path, "r+", locking=False) as file:
        dataset = file.create_dataset(name, sides[::-1], "float32")
        dataset.attrs["MATLAB_class"] = np.bytes_("single")
        for number, frame in enumerate(frames):
            dataset[number if frame.ndim < len(sides) else ...] = frame
