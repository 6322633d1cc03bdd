"""Where a capture's truth is kept when nobody names it."""

from pathlib import Path

from scitool.camera.stack import Stack
from scitool.io import formats
from scitool.io.discovery.source import Found, Source


def truth_inside(capture: Path, measurement_name: str) -> Found | None:
    """Return the truth that is stored in a capture's own file, if there is one."""
    if capture.suffix.lower() not in formats.ARRAY_ENDINGS:
        return None
    source = Source.open(str(capture))
    # A file's one unnamed array can play any role, but this one is the measurement.
    return source.find("truth") if any(each.name != measurement_name for each in source.candidates("truth")) else None


def truth_beside(folders: list[Path], other_than: Path) -> Found | None:
    """Return the first truth.mat, or the like in another format, in these folders."""
    for folder in folders:
        for path in (folder / f"truth{ending}" for ending in (".mat", *formats.ARRAY_ENDINGS)):
            if path.is_file() and not path.samefile(other_than):
                return Source.open(str(path)).find("truth", "result")
    return None


def cropped(truth: Stack, roi: list[int]) -> Stack:
    """Return the part of a truth that a capture's region saw. One that is too small is left for scoring to refuse."""
    x, y, width, height = roi
    if y + height > truth.size[0] or x + width > truth.size[1]:
        return truth
    return truth.map(lambda frames: frames[:, y : y + height, x : x + width], (height, width, *truth.shape[3:]))
