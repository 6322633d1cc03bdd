"""Arrays that are put together from pieces: a recording in several blocks, or one that lacks some images."""

from dataclasses import replace

import numpy as np

from scitool.core.arrays import Array
from scitool.core.errors import first_few, warn
from scitool.io.formats.stored import Index, Stored

HAS_ROOM = "has room for"  # These words mark the warning that a file ends in unwritten images.


def joined(blocks: list[Stored], name: str) -> Stored:
    """Return blocks that agree in all but their first axis as one array, end to end."""
    ends = np.cumsum([each.shape[0] for each in blocks])

    def fetch(index: Index) -> Array:
        start, stop, _ = index[0].indices(ends[-1])
        pieces = []
        for number in range(np.searchsorted(ends, start, "right"), np.searchsorted(ends, stop) + 1):
            first = ends[number] - blocks[number].shape[0]
            within = slice(int(max(start - first, 0)), int(min(stop, ends[number]) - first))
            pieces.append(blocks[number].fetch((within, *index[1:])))
        return np.concatenate(pieces)

    parts = tuple(dict.fromkeys(part for each in blocks for part in each.parts))
    numbers = None
    if any(each.exposure_numbers is not None for each in blocks):
        steps = [np.diff(_exposure_numbers(each), prepend=-1) for each in blocks]
        numbers = np.cumsum(np.concatenate(steps)) - 1
    shape = (int(ends[-1]), *blocks[0].shape[1:])
    return replace(
        blocks[0], name=name, shape=shape, fetch=fetch, parts=parts, exposure_numbers=numbers, is_written=None
    )


def _exposure_numbers(stored: Stored) -> Array:
    return np.arange(stored.shape[0]) if stored.exposure_numbers is None else stored.exposure_numbers


def without_unwritten(stored: Stored, subject: str = "", cause: str = "") -> Stored:
    """Leave out the time points that a file has room for but holds no image of, and name them in a warning.

    The others keep their exposure numbers, so that their times and masks stay right. The warning calls the array
    `subject` if that is given, and adds the `cause`.
    """
    if stored.is_written is None or not stored.is_written.ndim:
        return stored
    axis = max(stored.axes.find("T"), 0)
    is_written = np.moveaxis(stored.is_written, axis, 0).reshape(stored.shape[axis], -1).any(axis=1)
    kept = np.flatnonzero(is_written)
    if len(kept) in (0, stored.shape[axis]):
        return stored
    subject, cause = subject or stored.label, cause and f" ({cause})"
    if kept[-1] + 1 == len(kept):
        warn(f"{subject} {HAS_ROOM} {stored.shape[axis]} images, but only the first {len(kept)} are there{cause}.")
    else:
        absent = np.flatnonzero(~is_written).tolist()
        warn(
            f"{subject} lacks {len(absent)} of its {stored.shape[axis]} images: {first_few(absent, 5)}, counted "
            f"from 0{cause}. The others keep their times."
        )

    def fetch(index: Index) -> Array:
        wanted = kept[index[axis]]
        runs = np.split(wanted, np.flatnonzero(np.diff(wanted) > 1) + 1)
        spans = [slice(int(run[0]), int(run[-1]) + 1) for run in runs]
        return np.concatenate([stored.fetch((*index[:axis], span, *index[axis + 1 :])) for span in spans], axis)

    shape, numbers = (*stored.shape[:axis], len(kept), *stored.shape[axis + 1 :]), stored.exposure_numbers
    return replace(
        stored,
        shape=shape,
        fetch=fetch,
        times_ms=None if stored.times_ms is None else stored.times_ms.take(kept, axis),
        exposure_numbers=np.broadcast_to(kept, shape[: axis + 1]) if numbers is None else numbers.take(kept, axis),
        is_written=stored.is_written.take(kept, axis),
    )
