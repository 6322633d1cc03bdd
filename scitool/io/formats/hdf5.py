"""HDF5 and NeXus files, with the images that they keep in other files."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (importing it registers Zstandard, LZ4, Bitshuffle, Blosc and other filters)
import numpy as np

from scitool.core import limits
from scitool.core.arrays import Array, describe_shape
from scitool.core.errors import ScitoolError, first_few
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
_CAUSES_LISTED = 5
_NUMBERED_BLOCK = re.compile(r"(.*data)_(\d{6})")  # How Dectris detectors link the files of one recording.


class _MissingPartError(Exception):
    """A file or dataset that holds some of an array's values is not there. The argument names it."""


class _UnfitPartError(Exception):
    """A virtual dataset's source has another size than is mapped. The argument is the message."""


@dataclass(frozen=True, eq=False)
class _Written:
    """This says which entries of a dataset's first axis hold data, and which files should hold the others."""

    images: Array
    lacking: tuple[Path, ...]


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
    known: dict[h5py.Dataset, tuple[Stored, list[str]]] = {}
    causes = {}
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
            stored, causes[name] = known[dataset]
            arrays[name] = replace(stored, name=name, is_main=_is_signal(group, key, dataset))
        except _MissingPartError as part:
            missing[name] = lacks_part(path, str(part))
        except _UnfitPartError as error:
            missing[name] = str(error)
    recordings = _numbered_recordings(arrays, missing, causes)
    blocks = {name for name in arrays if (block := _NUMBERED_BLOCK.fullmatch(name)) and block[1] in recordings}
    singles: list[Stored] = []
    trimmed: dict[object, Stored] = {}  # Links to one dataset share a `fetch`, which shows that they are one array.
    for name, each in arrays.items():
        if name not in blocks and each.fetch not in trimmed:  # A block's gaps are named for its whole recording.
            trimmed[each.fetch] = without_unwritten(each, cause=_listed(causes[name]))
        singles.append(each if name in blocks else replace(trimmed[each.fetch], name=name, is_main=each.is_main))
    return Container(path, "HDF5", [*singles, *recordings.values()], texts, missing=missing, is_growing=is_growing)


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


def _stored(path: Path, name: str, dataset: h5py.Dataset, way: dict[str, bool]) -> tuple[Stored, list[str]]:
    """Describe a dataset, and name the other files that lack some of its images."""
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
    if dataset.ndim < 3 or not (written := _written_images(dataset, way, ())):
        return stored, []
    causes = [f"{each.name} was not filled" for each in written.lacking if not each.samefile(path)]
    return replace(stored, is_written=written.images), causes


def _listed(causes: list[str]) -> str:
    return first_few(list(dict.fromkeys(causes)), _CAUSES_LISTED)


def _files_of(dataset: h5py.Dataset, way: dict[str, bool], seen: set[h5py.Dataset]) -> set[Path]:
    """Return the files that hold a dataset's values. HDF5 itself reads one that is missing or too short as zeros."""
    seen.add(dataset)
    files = {Path(dataset.file.filename)}
    for file_name, offset, size in dataset.external or ():
        if not Path(file_name).is_file() or Path(file_name).stat().st_size < offset + min(size, dataset.nbytes):
            raise _MissingPartError(file_name)
        files.add(Path(file_name))
    for target, file_name, name, space in dataset.virtual_sources() if dataset.is_virtual else ():
        if "%b" in file_name + name:  # HDF5 ends such a dataset before the first numbered source that is missing.
            continue
        source = _source(dataset.file, file_name.replace("%%", "%"), name, way)
        rows, is_all = _rows(space), space.get_select_type() == h5py.h5s.SEL_ALL
        is_short = rows is not None and source.shape and rows[-1] >= source.shape[0]
        if is_short or (is_all and not _is_endless(target) and source.size != target.get_select_npoints()):
            raise _UnfitPartError(
                f"{source.file.filename}:{name} is {describe_shape(source.shape)}, which does not fill its place in "
                f"{dataset.file.filename}. Put the whole part back, under that name."
            )
        if source not in seen:
            files |= _files_of(source, way, seen)
    return files


def _is_endless(space: Any) -> bool:
    is_regular = space.get_select_type() == h5py.h5s.SEL_HYPERSLABS and space.is_regular_hyperslab()
    return is_regular and h5py.h5s.UNLIMITED in sum(space.get_regular_hyperslab()[2:], ())


def _rows(space: Any, length: int | None = None) -> Array | None:
    """Return the entries of the first axis that a selection touches. Everything, or no end, needs a `length`."""
    is_all = space.get_select_type() != h5py.h5s.SEL_HYPERSLABS
    if is_all or _is_endless(space):
        if length is None:
            return None
        first, stop = 0, length
    else:
        (first, *_), (last, *_) = space.get_select_bounds()
        stop = last + 1
    rows = np.arange(first, min(stop, first + limits.MAX_FRAMES))
    if is_all or not space.is_regular_hyperslab():
        return rows
    start, stride, count, block = (each[0] for each in space.get_regular_hyperslab())
    rows = rows[rows >= start]
    return rows[rows - start < min(block, stop)] if count == 1 else rows[(rows - start) % stride < block]


def _written_images(dataset: h5py.Dataset, way: dict[str, bool], above: tuple[h5py.Dataset, ...]) -> _Written | None:
    """Find the entries of the first axis that hold data, if that can be told. HDF5 reads others as its fill value."""
    is_numbers = dataset.dtype.kind in "biufc" and dataset.shape and dataset.size
    if not is_numbers or len(dataset) > limits.MAX_FRAMES or dataset in above:
        return None
    is_written, is_lacking = np.zeros((2, len(dataset)), bool)
    lacking: list[Path] = []
    if dataset.is_virtual:
        for target, file_name, name, space in dataset.virtual_sources():
            rows = np.asarray(_rows(target, len(dataset)))
            is_written[rows] = True
            if "%b" in file_name + name:
                continue
            source = _source(dataset.file, file_name.replace("%%", "%"), name, way)
            if not (inner := _written_images(source, way, (*above, dataset))):
                continue
            there = inner.images[_rows(space, len(source))]
            if source.ndim < dataset.ndim:  # The source is one image.
                there = np.full(len(rows), there.any())
            if _is_endless(target) and len(there) < len(rows):  # Another source has grown further.
                there = np.pad(there, (0, len(rows) - len(there)))
            if len(there) == len(rows) and not there.all():
                is_lacking[rows] |= ~there
                lacking += inner.lacking
    elif not dataset.external and not dataset.id.get_storage_size():
        pass
    elif (chunks := dataset.chunks) and (chunks[0] == 1 or chunks[1:] == dataset.shape[1:]):
        dataset.id.chunk_iter(lambda chunk: is_written[chunk.chunk_offset[0] :][: chunks[0]].fill(True))
    else:
        return None
    # HDF5 misreports the chunks of some datasets that can grow, so the values have the last word.
    absent = np.flatnonzero(~is_written)
    for number in absent[:: len(absent) // _IMAGES_CONFIRMED + 1]:
        limits.check_values(dataset.shape[1:], dataset.name)
        values = dataset[number]
        if not np.array_equal(values, np.full_like(values, dataset.fillvalue), equal_nan=values.dtype.kind == "f"):
            return None
    return _Written(is_written & ~is_lacking, (*lacking, *[Path(dataset.file.filename)] * bool(len(absent))))


def _is_signal(group: h5py.Group, key: str, dataset: h5py.Dataset) -> bool:
    """NeXus names a group's main data in its `signal`. Older files mark the dataset itself."""
    is_data_group = _text(group.attrs.get("NX_class", "")) == "NXdata"
    return bool(is_data_group and (_text(group.attrs.get("signal", "data")) == key or "signal" in dataset.attrs))


def _numbered_recordings(
    arrays: dict[str, Stored], missing: dict[str, str], causes: dict[str, list[str]]
) -> dict[str, Stored]:
    """Return data_000001, data_000002 and so on as one array, `data`. One that lacks a file is added to `missing`."""
    families: dict[str, dict[int, str]] = defaultdict(dict)
    for name in sorted([*arrays, *missing]):
        if block := _NUMBERED_BLOCK.fullmatch(name):
            families[block[1]][int(block[2])] = name
    recordings = {}
    for whole, names in families.items():
        if whole in arrays or whole in missing:
            continue
        if absent := [missing[name] for name in names.values() if name in missing]:
            missing[whole] = absent[0]
            continue
        blocks = {number: arrays[name] for number, name in names.items()}
        if len({each.shape[1:] for each in blocks.values()}) == 1 and len(blocks[min(blocks)].shape) == 3:
            recordings[whole] = _recording(blocks, whole, [each for name in names.values() for each in causes[name]])
    return recordings


def _recording(blocks: dict[int, Stored], name: str, causes: list[str]) -> Stored:
    """Join numbered blocks. A detector gives all but the last one length, so a short or absent one leaves a gap."""
    first, last, length = min(blocks), max(blocks), max(each.shape[0] for each in blocks.values())
    path, size = blocks[first].path, blocks[first].shape[1:]
    limits.check_stack(((last - first) * length + blocks[last].shape[0], *size), str(path))
    pieces, written = [], []
    for number in range(first, last + 1):
        count, label = 0, f"{name}_{number:06}"
        if block := blocks.get(number):
            count = block.shape[0]
            pieces.append(block)
            written.append(np.ones(count, bool) if block.is_written is None else block.is_written)
        if count < length and number < last:
            pieces.append(replace(blocks[first], shape=(length - count, *size)))  # It only holds the place.
            written.append(np.zeros(length - count, bool))
            causes = [*causes, f"{label} has {count} of the usual {length}" if block else f"{label} is not linked"]
    whole = replace(joined(pieces, name), is_main=True, is_written=np.concatenate(written))
    return without_unwritten(whole, str(path), _listed(causes))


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
