"""The parts of Micro-Manager's datasets that tifffile leaves to its caller: their folders and their time stamps."""

import json
from contextlib import suppress
from itertools import groupby
from pathlib import Path

NDTIFF_INDEX = "NDTiff.index"
_METADATA = "metadata.txt"
_TIME = "ElapsedTime-ms"


def image_folders(dataset: Path) -> list[Path]:
    """Return the subfolders that hold a dataset's images: one for each position, or NDTiff's full resolution."""
    if (dataset / "Full resolution" / NDTIFF_INDEX).is_file():
        return [dataset / "Full resolution"]
    return [each.parent for each in dataset.glob(f"*/{_METADATA}")]


def times_by_file(folder: Path) -> dict[Path, float]:
    """Return the time in milliseconds of each image of a folder that was saved as separate image files."""
    with suppress(OSError, ValueError, AttributeError):  # An interrupted acquisition leaves the JSON unfinished.
        entries = json.loads((folder / _METADATA).read_text("utf-8", "replace")).values()
        return {
            folder / Path(each["FileName"]).name: float(each[_TIME])
            for each in entries
            if isinstance(each, dict) and "FileName" in each and _TIME in each
        }
    return {}


def ndtiff_times(folder: Path) -> dict[tuple[str, int], float]:
    """Return the time in milliseconds of each image of an NDTiff dataset, by its file's name and its offset there."""
    import tifffile

    times = {}
    for name, entries in groupby(tifffile.read_ndtiff_index(folder / NDTIFF_INDEX), lambda entry: entry[1]):
        with (folder / name).open("rb") as file:
            for _, _, offset, _, _, _, _, metadata_offset, metadata_bytes, _ in entries:
                file.seek(metadata_offset)
                with suppress(KeyError, TypeError, ValueError):
                    times[name, offset] = float(json.loads(file.read(metadata_bytes))[_TIME])
    return times


def ndtiff_axes(folder: Path) -> list[str]:
    """Return the names of an NDTiff dataset's axes."""
    import tifffile

    return list(next(tifffile.read_ndtiff_index(folder / NDTIFF_INDEX))[0])
