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
import scipy.sparse

from scitool.core import limits
from scitool.core.arrays import Array, as_floats
from scitool.io.formats.stored import RECORD_NAME, Container, Index, Stored, pictures, read_whole

_V5_MAX_BYTES = 2**31 - 2**10
_INT8, _INT32, _UINT32, _SINGLE, _MATRIX, _SINGLE_CLASS = 1, 5, 6, 7, 14, 7
_CLASSES = {"double": "float64", "single": "float32", "logical": "bool", "sparse": "float64"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def read(path: Path) -> Container:
    """Open a MAT file of either version."""
    with path.open("rb") as file:
        major, _ = scipy.io.matlab.matfile_version(file)
    return _read_v73(path) if major == 2 else _read_v5(path)


def _read_v5(path: Path) -> Container:
    def load(name: str) -> Any:
        with path.open("rb") as file:
            return _dense(scipy.io.loadmat(file, variable_names=[name], spmatrix=False)[name])

    arrays: list[Stored] = []
    texts = {}
    for name, shape, kind in _variables(path):
        if kind == "char":
            limits.check_values(shape, f"{path}:{name}")
            texts[name] = "".join(load(name).ravel())
        elif kind in ("cell", "struct"):
            limits.check_values(shape, f"{path}:{name}")
            arrays += _members(path, name, load(name))
        else:
            fetch = read_whole(shape, f"{path}:{name}", partial(load, name))
            arrays.append(Stored(path, name, shape, np.dtype(_CLASSES.get(kind, object)), "time last", fetch))
    return Container(path, "MAT v5", arrays, texts)


def _dense(value: Any) -> Any:
    if not scipy.sparse.issparse(value):
        return value
    limits.check_values(value.shape, "A sparse matrix")
    value.check_format()  # SciPy would otherwise follow a damaged index out of the array.
    return value.toarray()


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
    """Yield the arrays in a struct or a cell array, named as v7.3 names them."""
    value = _dense(value)
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.names and "cdata" in value.dtype.names:
        frames = value.ravel("F")
        palettes = list(frames["colormap"]) if "colormap" in value.dtype.names else []
        yield from _movie(path, name, list(frames["cdata"]), palettes, np.asarray)
    elif value.dtype.names:
        for field in value.dtype.names:
            yield from _members(path, f"{name}/{field}", value[field].item() if value.size == 1 else value[field])
    elif value.dtype.hasobject and (cells := _cells(path, name, list(map(_dense, value.ravel("F"))), np.asarray)):
        yield cells
    else:
        yield Stored(path, name, value.shape, value.dtype, "time last", value.__getitem__)


def _movie(
    path: Path, name: str, frames: list[Any], palettes: list[Any], picture_in: Callable[[Any], Array]
) -> Iterator[Stored]:
    """Yield a movie struct, as `getframe` and `im2frame` make it, as a stack. Indexed frames go through their map."""
    if not (stored := _cells(path, name, frames, picture_in)):
        return
    maps = [picture_in(each) for each in palettes if len(each.shape) == 2 and 3 in each.shape]
    if len(maps) == len(frames) and len(frames[0].shape) == 2:
        is_gray = all(np.all(each == each[:, :1]) for each in maps)
        colours = [np.round(255 * (each[:, 0] if is_gray else each)).astype(np.uint8) for each in maps]
        stored = replace(pictures(path, len(frames), lambda n: colours[n][picture_in(frames[n])]), name=name)
    yield stored


def _cells(path: Path, name: str, cells: list[Any], picture_in: Callable[[Any], Array]) -> Stored | None:
    """Return a cell array of pictures of one size as a stack, in MATLAB's order. Return None for other cells."""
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
    from scitool.io.formats import hdf5

    return hdf5.opened_any_way(path, lambda way: _v73_container(path, hdf5.open_file(path, way)))


def _v73_container(path: Path, file: Any) -> Container:
    names: list[str] = []
    file.visit(names.append)
    arrays, texts = [], {}
    for name in names:
        member, holder = file[name], file[name].parent
        kind = member.attrs.get("MATLAB_class")
        if name.startswith("#") or "MATLAB_sparse" in holder.attrs:  # MATLAB's own bookkeeping.
            continue
        if "MATLAB_sparse" in member.attrs:
            arrays.append(_sparse_v73(path, name, member))
        elif getattr(member, "shape", None) is None or ("cdata" in holder and name.endswith("/colormap")):
            continue
        elif kind == b"char":
            limits.check_values(member.shape, f"{path}:{name}")
            texts[name] = "".join(map(chr, member[()].ravel()))
        elif name.endswith("/cdata"):
            palettes = _elements(holder["colormap"]) if "colormap" in holder else []
            arrays += _movie(path, name.removesuffix("/cdata"), _elements(member), palettes, _picture_v73)
        elif member.dtype.hasobject:  # A cell array, or one field of a struct array.
            arrays += filter(None, [_cells(path, name, _elements(member), _picture_v73)])
        else:
            fetch = partial(_read_reversed, member)
            arrays.append(Stored(path, name, member.shape[::-1], member.dtype, "time last", fetch))
    return Container(path, "MAT v7.3", arrays, texts)


def _elements(dataset: Any) -> list[Any]:
    """Return the datasets that an array of references points to, or else the dataset alone."""
    limits.check_values(dataset.shape, dataset.name)
    return [dataset.file[each] for each in dataset[()].ravel()] if dataset.dtype.hasobject else [dataset]


def _picture_v73(dataset: Any) -> Array:
    return dataset[()].T


def _sparse_v73(path: Path, name: str, group: Any) -> Stored:
    """MATLAB keeps a sparse matrix by columns, and leaves out `data` and `ir` if it is all zero."""
    shape = int(group.attrs["MATLAB_sparse"]), len(group["jc"]) - 1

    def load() -> Array:
        parts: list[Any] = [group[key][()].ravel() if key in group else [] for key in ("data", "ir", "jc")]
        return _dense(scipy.sparse.csc_array(tuple(parts), shape=shape))

    dtype = group["data"].dtype if "data" in group else np.dtype(float)
    return Stored(path, name, shape, dtype, "time last", read_whole(shape, f"{path}:{name}", load))


def _read_reversed(dataset: Any, index: Index) -> Array:
    return dataset[index[::-1]].T


def write(path: Path, name: str, shape: tuple[int, ...], chunks: Iterable[Array], record: str) -> None:
    """Write frames as one variable, time last. Time is the slowest axis on disk, so they are written as they come."""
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
