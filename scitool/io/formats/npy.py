"""NumPy's NPY and NPZ files. Pickled content is never loaded."""

import math
import zipfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from scitool.core import limits
from scitool.core.arrays import Array, as_floats
from scitool.core.errors import ScitoolError
from scitool.io.formats.stored import RECORD_NAME, Container, Index, Stored, read_part, read_whole

# NPY has no place for metadata, but NumPy ignores what follows the array.
_RECORD_MARK = f"\n{RECORD_NAME}\n".encode()
_MAX_TEXT_BYTES = 2**28


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    version = npy_format.read_magic(file)
    return (npy_format.read_array_header_1_0 if version == (1, 0) else npy_format.read_array_header_2_0)(file)


def read_npy(path: Path) -> Container:
    """Open an NPY file, with the record that may follow its array."""
    with path.open("rb") as file:
        shape, is_fortran, dtype = _header(file)
        offset = file.tell()
        if dtype.hasobject:
            raise ScitoolError(
                f"{path} holds pickled Python objects, which could run code. Save plain arrays with numpy.savez."
            )
        limits.check_values(shape, str(path), limits.MAX_VALUES)
        file.seek(math.prod(shape) * dtype.itemsize, 1)
        _, found, record = file.read(_MAX_TEXT_BYTES).partition(_RECORD_MARK)

    def fetch(index: Index) -> Array:
        if path.stat().st_size < offset + math.prod(shape) * dtype.itemsize:
            raise ValueError("it is shorter than its header says")
        if is_fortran:
            return read_part(path, offset, shape[::-1], dtype, index[::-1]).T
        return read_part(path, offset, shape, dtype, index)

    arrays = [Stored(path, "", shape, dtype, "time first", fetch)]
    return Container(path, "NPY", arrays, {RECORD_NAME: record.decode()} if found else {})


def read_npz(path: Path) -> Container:
    """Open an NPZ file. Each array is loaded whole, on first use."""

    def load(name: str) -> Array:
        with np.load(path) as archive:
            return archive[name]

    arrays, texts = [], {}
    with zipfile.ZipFile(path) as archive:
        for name in (member.removesuffix(".npy") for member in archive.namelist() if member.endswith(".npy")):
            with archive.open(f"{name}.npy") as file:
                shape, _, dtype = _header(file)
            if dtype.kind in "US" and math.prod(shape) == 1 and dtype.itemsize < _MAX_TEXT_BYTES:
                texts[name] = load(name).astype(str).item()
            else:
                fetch = read_whole(shape, f"{path}:{name}", partial(load, name))
                arrays.append(Stored(path, name, shape, dtype, "time first", fetch))
    return Container(path, "NPZ", arrays, texts)


def _write_array(file: IO[bytes], shape: tuple[int, ...], chunks: Iterable[Array]) -> None:
    npy_format.write_array_header_1_0(file, {"descr": np.dtype("f4").str, "fortran_order": False, "shape": shape})
    for chunk in chunks:
        file.write(as_floats(chunk).tobytes())


def write_npz(path: Path, name: str, shape: tuple[int, ...], chunks: Iterable[Array], record: str) -> None:
    """Write time-first chunks as one float32 array of an NPZ file, beside the record."""
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
            _write_array(file, shape, chunks)
        with archive.open(f"{RECORD_NAME}.npy", "w") as file:
            np.save(file, np.array(record))


def reserve(path: Path, name: str, shape: tuple[int, ...]) -> int:
    """Write the header of a float32 array, and return the byte at which its values go."""
    with path.open("wb") as file:
        _write_array(file, shape, [])
        return file.tell()


def add_record(path: Path, record: str) -> None:
    """Append the record after the array."""
    with path.open("ab") as file:
        file.write(_RECORD_MARK + record.encode())
