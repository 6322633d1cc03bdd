"""MATLAB files, v5 and v7.3. Time comes last in both."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from scitool import limits
from scitool.arrays import Array
from scitool.io.stored import RECORD_NAME, Container, Index, Stored, read_whole

_V5_MAX_BYTES = 2**31 - 2**10
_CLASSES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def read(path: Path) -> Container:
    with path.open("rb") as file:
        major, _ = scipy.io.matlab.matfile_version(file)
    return _read_v73(path) if major == 2 else _read_v5(path)


def _read_v5(path: Path) -> Container:
    def load(name: str, **options: Any) -> Any:
        with path.open("rb") as file:
            return scipy.io.loadmat(file, variable_names=[name], **options)[name]

    with path.open("rb") as file:
        variables = scipy.io.whosmat(file)
    arrays, texts = [], {}
    for name, shape, kind in variables:
        if kind == "char":
            limits.check_values(shape, f"{path}:{name}")
            texts[name] = "".join(load(name).ravel())
        elif kind == "struct" and shape == (1, 1):
            for field, value in _fields(name, load(name)):
                arrays.append(Stored(path, field, value.shape, value.dtype, "time last", value.__getitem__))
        else:
            fetch = read_whole(shape, f"{path}:{name}", partial(load, name))
            arrays.append(Stored(path, name, shape, np.dtype(_CLASSES.get(kind, object)), "time last", fetch))
    return Container(path, "MAT v5", arrays, texts)


def _fields(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """The arrays in a struct, named as v7.3 names them."""
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _fields(f"{name}/{field}", value[field].item())
    elif isinstance(value, np.ndarray):
        yield name, value


def _read_v73(path: Path) -> Container:
    from scitool.io.hdf5 import datasets

    arrays, texts = [], {}
    for name, dataset in datasets(path)[1]:
        if name.startswith("#"):  # MATLAB's own bookkeeping.
            continue
        if dataset.attrs.get("MATLAB_class") == b"char":
            limits.check_values(dataset.shape, f"{path}:{name}")
            texts[name] = "".join(map(chr, dataset[()].ravel()))
        else:
            fetch = partial(_read_reversed, dataset)
            arrays.append(Stored(path, name, dataset.shape[::-1], dataset.dtype, "time last", fetch))
    return Container(path, "MAT v7.3", arrays, texts)


def _read_reversed(dataset: Any, index: Index) -> Array:
    return dataset[index[::-1]].T


def write(path: Path, name: str, shape: tuple[int, ...], chunks: Iterable[Array], record: Callable[[], str]) -> None:
    frames = np.empty(shape, np.float32)
    done = 0
    for chunk in chunks:
        frames[done : done + len(chunk)] = chunk
        done += len(chunk)
    # MATLAB drops a last axis of length 1, and the field's code expects that of a single snapshot.
    variables = {name: frames[0] if len(frames) == 1 else np.moveaxis(frames, 0, -1), RECORD_NAME: record()}
    if frames.nbytes <= _V5_MAX_BYTES:
        with path.open("wb") as file:
            scipy.io.savemat(file, variables)
    else:
        import hdf5storage

        hdf5storage.savemat(str(path), variables, appendmat=False, truncate_existing=True, store_python_metadata=False)
