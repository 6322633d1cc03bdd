"""HDF5 and NeXus files, with the images that they keep in other files."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (importing it registers Zstandard, LZ4, Bitshuffle, Blosc and other filters)
import numpy as np

from scitool.core import limits
from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError
from scitool.io.formats.assembled import joined, without_unwritten
from scitool.io.formats.stored import RECORD_NAME, Container, Stored, lacks_part

_CHUNK_CACHE_BYTES = 2**26  # Compressed chunks often span many snapshots.
# Without a lock comes first, since a lock would shut out the camera's software and fails on some shares. But HDF5 opens
# a file that this process already has open only in the same way, and one that is being written only as SWMR.
_WAYS_TO_OPEN: list[dict[str, bool]] = [
    {"locking": False},
    {},
    {"swmr": True, "locking": False},
    {"swmr": True},
]
_IMAGES_CONFIRMED = 16
_NUMBERED_BLOCK = re.compile(r"(.*data)_\d{6}")  # How Dectris detectors link the files of one recording.


class _MissingPartError(Exception):
    """A file or dataset that holds some of an array's values is not there. The argument names it."""


def open_file(path: Path, way: dict[str, bool]) -> h5py.File:
    """Open a file for reading, in one of the ways that `opened_any_way` tries."""
    return h5py.File(path, "r", rdcc_nbytes=_CHUNK_CACHE_BYTES, rdcc_nslots=10_007, **way)


def read(path: Path) -> Container:
    """Open an HDF5 file, following its links and virtual datasets into other files."""
    return opened_any_way(path, lambda way: _container(path, way))


def opened_any_way(path: Path, describe: Callable[[dict[str, bool]], Container]) -> Container:
    """Call `describe` with each way of opening a file, until one works for it and for the files that it links to."""
    failures = []
    for way in _WAYS_TO_OPEN:
        try:
            return describe(way)
        except OSError as error:
            failures.append(error.with_traceback(None))  # The traceback would keep the file open.
    if any("already open for write" in str(each) for each in failures):
        raise ScitoolError(
            f"{path} is open for writing in another program, or was never closed. Close it there. If that program "
            "has ended, run `h5clear -s` on the file."
        )
    raise failures[0]


def _container(path: Path, way: dict[str, bool]) -> Container:
    file = open_file(path, way)
    is_growing = "swmr" in way or file.mode != "r"  # The second is a file that the caller's own h5py is writing.
    texts = {name: _text(value) for name, value in file.attrs.items() if isinstance(value, str | bytes)}
    arrays, missing = {}, {}
    known: dict[h5py.Dataset, Stored] = {}
    for name, group, key in _links(file, "", set()):
        try:
            dataset = _followed(group, key, way)
            if not isinstance(dataset, h5py.Dataset) or dataset.shape is None:
                continue
            if h5py.check_string_dtype(dataset.dtype) and dataset.shape == ():
                texts[name] = _text(dataset[()])
                continue
            if dataset not in known:
                known[dataset] = _stored(path, name, dataset, way)
            arrays[name] = replace(known[dataset], name=name, is_main=_is_signal(group, key, dataset))
        except _MissingPartError as part:
            missing[name] = lacks_part(path, str(part))
    _join_numbered_blocks(arrays, missing)
    return Container(path, "HDF5", list(arrays.values()), texts, missing=missing, is_growing=is_growing)


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _links(group: h5py.Group, prefix: str, seen: set[h5py.Group]) -> Iterator[tuple[str, h5py.Group, str]]:
    """Yield the full name, the group and the key of everything but groups. h5py's own walk skips links."""
    seen.add(group)
    for key in group:
        member = group.get(key)
        if not isinstance(member, h5py.Group):
            yield prefix + key, group, key
        elif member not in seen:
            yield from _links(member, f"{prefix}{key}/", seen)


def _followed(group: h5py.Group, key: str, way: dict[str, bool]) -> Any:
    """Return what a link leads to. If that fails, find out whether its file is absent or cannot be opened this way."""
    member, link = group.get(key), group.get(key, getlink=True)
    if member is None and isinstance(link, h5py.ExternalLink):
        return _source(group.file, link.filename, link.path, way)
    return member


def _source(holder: h5py.File, file_name: str, name: str, way: dict[str, bool]) -> Any:
    """Look for another file where HDF5 does: under its whole name, beside the file that names it, and here."""
    given, folder = Path(file_name), Path(holder.filename).parent
    places = [given, folder / given.name, Path(given.name)] if given.is_absolute() else [folder / given, given]
    found = next((place for place in places if place.is_file()), None)
    if file_name != "." and not found:
        raise _MissingPartError(file_name)
    member = (open_file(found, way) if found else holder).get(name)
    if member is None:
        raise _MissingPartError(f"{file_name}:{name}")
    return member


def _stored(path: Path, name: str, dataset: h5py.Dataset, way: dict[str, bool]) -> Stored:
    files = _files_of(dataset, way, set())
    parts = tuple(sorted(each.resolve() for each in files if not each.samefile(path)))
    settings = dataset.id.get_create_plist()
    codes = [settings.get_filter(number)[0] for number in range(settings.get_nfilters())]
    unknown = [code for code in codes if not h5py.h5z.filter_avail(code)]

    # While a growing file is held open, HDF5 shows every later reader in this process its old length.
    held = None if "swmr" in way else dataset

    def fetch(index: tuple[slice, ...]) -> Array:
        try:
            return (open_file(path, way)[name] if held is None else held)[index]
        except OSError as error:
            if not unknown:
                raise
            raise ScitoolError(
                f"{path}:{name} is compressed with HDF5 filter {unknown[0]}, which is not installed. Set "
                "HDF5_PLUGIN_PATH to the folder of its maker's plug-in, or save it with another compression."
            ) from error

    stored = Stored(path, name, dataset.shape, dataset.dtype, "time first", fetch, parts=parts)
    return without_unwritten(replace(stored, is_written=_written_images(dataset))) if dataset.ndim > 2 else stored


def _files_of(dataset: h5py.Dataset, way: dict[str, bool], seen: set[h5py.Dataset]) -> set[Path]:
    """Return the files that hold a dataset's values. HDF5 itself reads one that is missing or too short as zeros."""
    seen.add(dataset)
    files = {Path(dataset.file.filename)}
    for file_name, offset, size in dataset.external or ():
        if not Path(file_name).is_file() or Path(file_name).stat().st_size < offset + min(size, dataset.nbytes):
            raise _MissingPartError(file_name)
        files.add(Path(file_name))
    for _, file_name, name, space in dataset.virtual_sources() if dataset.is_virtual else ():
        if "%b" in file_name + name:  # HDF5 ends such a dataset before the first numbered source that is missing.
            continue
        source = _source(dataset.file, file_name.replace("%%", "%"), name, way)
        span = _span(space)
        if span and source.shape and span.stop > source.shape[0]:
            raise _MissingPartError(f"{file_name}:{name} from image {source.shape[0]} on")
        if source not in seen:
            files |= _files_of(source, way, seen)
    return files


def _span(space: Any) -> slice | None:
    """Return the part of the first axis that a selection touches, or None if it is everything or has no end."""
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS:
        return None
    if space.is_regular_hyperslab() and h5py.h5s.UNLIMITED in sum(space.get_regular_hyperslab()[2:], ()):
        return None
    first, last = space.get_select_bounds()
    return slice(first[0], last[0] + 1)


def _written_images(dataset: h5py.Dataset) -> Array | None:
    """Return which entries of the first axis hold any data. HDF5 reads the others as its fill value."""
    chunks = dataset.chunks
    if dataset.is_virtual:
        spans = [_span(source.vspace) or slice(None) for source in dataset.virtual_sources()]
    elif chunks and (chunks[0] == 1 or chunks[1:] == dataset.shape[1:]):
        spans = []
        dataset.id.chunk_iter(
            lambda chunk: spans.append(slice(chunk.chunk_offset[0], chunk.chunk_offset[0] + chunks[0]))
        )
    else:
        spans = []
    if not spans or len(dataset) > limits.MAX_FRAMES:
        return None
    is_written = np.zeros(len(dataset), bool)
    for span in spans:
        is_written[span] = True
    # HDF5 misreports the chunks of some datasets that can grow, so the values have the last word.
    absent = np.flatnonzero(~is_written)
    for number in absent[:: len(absent) // _IMAGES_CONFIRMED + 1]:
        limits.check_values(dataset.shape[1:], dataset.name)
        values = dataset[number]
        if not np.array_equal(values, np.full_like(values, dataset.fillvalue), equal_nan=values.dtype.kind == "f"):
            return None
    return is_written


def _is_signal(group: h5py.Group, key: str, dataset: h5py.Dataset) -> bool:
    """NeXus names a group's main data in its `signal`. Older files mark the dataset itself."""
    is_data_group = _text(group.attrs.get("NX_class", "")) == "NXdata"
    return bool(is_data_group and (_text(group.attrs.get("signal", "data")) == key or "signal" in dataset.attrs))


def _join_numbered_blocks(arrays: dict[str, Stored], missing: dict[str, str]) -> None:
    """Add data_000001, data_000002 and so on as one array, `data`, which is then the file's main one."""
    recordings = defaultdict(list)
    for name in sorted([*arrays, *missing]):
        if block := _NUMBERED_BLOCK.fullmatch(name):
            recordings[block[1]].append(name)
    for whole, names in recordings.items():
        if whole in arrays or whole in missing:
            continue
        if absent := [missing[name] for name in names if name in missing]:
            missing[whole] = absent[0]
        elif len({arrays[name].shape[1:] for name in names}) == 1 and len(arrays[names[0]].shape) == 3:
            arrays[whole] = replace(joined([arrays[name] for name in names], whole), is_main=True)


def reserve(path: Path, name: str, shape: tuple[int, ...]) -> int:
    """Lay out a float32 dataset, and return the byte at which its values go."""
    early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    early.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    with h5py.File(path, "w", locking=False) as file:
        return file.create_dataset(name, shape, "float32", dcpl=early).id.get_offset()


def add_record(path: Path, record: str) -> None:
    """Put the record into a file that `reserve` laid out."""
    with h5py.File(path, "r+", locking=False) as file:
        file.attrs[RECORD_NAME] = record
