"""Frames as pictures for people: one intensity range for a whole sequence, labels, and panels side by side."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from scitool.camera.stack import Stack
from scitool.core import limits
from scitool.core.arrays import Array, Floats, as_floats
from scitool.core.errors import ScitoolError, warn
from scitool.core.overlap import read_ahead
from scitool.core.wording import for_caller
from scitool.io.formats import images
from scitool.io.formats.stored import Spacing
from scitool.io.records import ExportRecord
from scitool.rendering.figures import VECTOR_ENDINGS, write_kymograph, write_sheet
from scitool.rendering.overlays import stamp, stamp_scale_bar, stamp_time, with_banner, with_scale
from scitool.rendering.panels import Look, Panel, Range, shaded, view

MOVIE_ENDINGS = (".mp4", ".gif")
SHEET_ENDINGS = (".png", ".jpg", ".jpeg", *VECTOR_ENDINGS)
ENDINGS = (*MOVIE_ENDINGS, *SHEET_ENDINGS, *images.TIFF_ENDINGS, "")
_GAP = 4
_SHEET_FRAMES = 48
_SAME_UNITS = 2.0  # Panels whose whites are within this factor share a range.


def check_ending(path: Path) -> None:
    """Refuse a path whose ending names no format that can be exported."""
    if path.suffix.lower() not in ENDINGS:
        raise ScitoolError(
            f"{path} has no ending that export writes. Use .mp4, .gif, .tif (ImageJ), .png, .pdf or .svg (a sheet), "
            "or a folder's name with no ending (a PNG for each frame)."
        )


def write(path: Path, panels: list[Panel], look: Look, record: ExportRecord | None = None) -> None:
    """Write the panels side by side, in the format that the path's ending names. A stack also holds the `record`."""
    ending = path.suffix.lower()
    panels = [view(panel, look) for panel in _in_step(panels)]
    ranges = [look.display] * len(panels) if look.display else _ranges(panels)
    count = len(panels[0].stack)
    if look.colormap and ending not in images.TIFF_ENDINGS and any(panel.stack.is_colour for panel in panels):
        raise ScitoolError("A colour map is for gray frames, and these are in colour. Leave out --colormap.")
    if look.colormap and ending in images.TIFF_ENDINGS:
        warn("A TIFF holds the values themselves, so --colormap changes nothing.")
    if look.kymograph:
        write_kymograph(path, panels, ranges, look)
    elif ending in VECTOR_ENDINGS:
        write_sheet(path, panels, ranges, look, _sheet_numbers(panels[0].stack))
    elif ending in images.TIFF_ENDINGS:
        from scitool.io.formats import tiff_writer

        rows = zip(*(panel.stack.frames() for panel in panels), strict=True)
        first = _side_by_side([panel.stack.read(0, 1)[0] for panel in panels], 0)
        frames, spacing = (_side_by_side(row, 0) for row in rows), _spacing(panels)
        shape = (count, *first.shape)
        text = record.model_copy(update={"shape": shape}).text() if record else None
        tiff_writer.write_for_fiji(path, shape, frames, spacing, fps=look.fps, display=ranges[0], record=text)
    elif ending in SHEET_ENDINGS:
        images.write_picture(path, _with_bar(_contact_sheet(panels, ranges, look), ranges, look))
    elif ending:
        from scitool.io.formats import video

        pictures = read_ahead(map(_as_rgb, _pictures(panels, ranges, look)))
        (video.write_mp4 if ending == ".mp4" else video.write_gif)(path, pictures, look.fps)
    else:
        path.mkdir()
        for number, picture in enumerate(_pictures(panels, ranges, look)):
            images.write_picture(path / f"{number:0{max(4, len(str(count)))}}.png", picture)


def _in_step(panels: list[Panel]) -> list[Panel]:
    """Give the panels one length. A measurement stays up for all its frames, and others end with the shortest."""
    longest = max(len(panel.stack) for panel in panels)
    held = [
        replace(
            panel, stack=_held(panel.stack, longest // len(panel.stack)), spacing=replace(panel.spacing, times_ms=None)
        )
        if (panel.is_measurement or len(panel.stack) == 1)
        and longest % len(panel.stack) == 0
        and len(panel.stack) < longest
        else panel
        for panel in panels
    ]
    shortest = min((panel.stack for panel in held), key=len)
    if len(shortest) < longest:
        warn(f"{shortest.label} has only {len(shortest)} frames, so the export stops there, short of {longest}.")
    return [replace(panel, stack=panel.stack.span(0, len(shortest))) for panel in held]


def _spacing(panels: list[Panel]) -> Spacing:
    """Return the first frame times, and the first pixel size, that any panel knows."""
    count = len(panels[0].stack)
    times = (panel.spacing.times_ms[:count] for panel in panels if panel.spacing.times_ms)
    return Spacing(next(times, None), next(filter(None, (panel.spacing.pixel_size_um for panel in panels)), None))


def _held(stack: Stack, times: int) -> Stack:
    def fetch(start: int, stop: int) -> Array:
        first = start // times
        return stack.read(first, (stop - 1) // times + 1)[np.arange(start, stop) // times - first]

    return Stack(stack.label, (len(stack) * times, *stack.shape[1:]), fetch)


def _ranges(panels: list[Panel]) -> list[Range]:
    """Return each panel's black and white. White is a 99.9th percentile, so that hot pixels do not set it."""
    own = []
    for panel in panels:
        step = max(1, round(math.sqrt(math.prod(panel.stack.size) / 2**15))) | 1  # Odd, to meet each Bayer site.
        low, high = 0.0, -math.inf
        for frame in panel.stack.frames():
            bottom, top = np.percentile(frame[::step, ::step], (5, 99.9))
            low, high = min(low, float(bottom)), max(high, float(top) if top > bottom else float(frame.max()))
        low = low if low < -0.25 * high else 0.0
        own.append((low, high if high > low else low + 1))
    alike = [
        [other for other in own if mine[1] / _SAME_UNITS <= other[1] <= mine[1] * _SAME_UNITS] or [mine] for mine in own
    ]
    return [(min(low for low, _ in group), max(high for _, high in group)) for group in alike]


def _picture(frames: Sequence[Floats], number: int, panels: list[Panel], ranges: list[Range], look: Look) -> Array:
    pictures = []
    has_labels = any(panel.label for panel in panels)
    for frame, panel, ends in zip(frames, panels, ranges, strict=True):
        picture = shaded(frame, ends, look)
        if look.scale_bar and panel.spacing.pixel_size_um:
            stamp_scale_bar(picture, panel.spacing.pixel_size_um)
        if look.times and panel.spacing.times_ms:
            stamp_time(picture, panel.spacing.times_ms, number)
        pictures.append(with_banner(picture, panel.label or "", panels[0].stack.size) if has_labels else picture)
    return _side_by_side(pictures, _GAP)


def _pictures(panels: list[Panel], ranges: list[Range], look: Look) -> Iterator[Array]:
    rows = zip(*(panel.stack.frames() for panel in panels), strict=True)
    return (
        _with_bar(_picture(frames, number, panels, ranges, look), ranges, look) for number, frames in enumerate(rows)
    )


def _with_bar(picture: Array, ranges: list[Range], look: Look) -> Array:
    """Add the colour bar. If the panels are in different units, it gives shares of each one's own range."""
    if not look.colormap:
        return picture
    ticks = [f"{value:.4g}" for value in np.linspace(*ranges[0], 3)] if len(set(ranges)) == 1 else ["0%", "50%", "100%"]
    return with_scale(picture, shaded(as_floats(np.linspace(0, 1, 256)[None]), (0, 1), look), ticks)


def _as_rgb(picture: Array) -> Array:
    return picture if picture.ndim == 3 else np.repeat(picture[..., None], 3, 2)


def _side_by_side(pictures: Sequence[Array], gap: int) -> Array:
    if len(pictures) == 1:
        return pictures[0]
    if any(picture.ndim == 3 for picture in pictures):
        pictures = [_as_rgb(picture) for picture in pictures]
    height, width = max(map(len, pictures)), sum(picture.shape[1] + gap for picture in pictures) - gap
    limits.check_stack((1, height, width), "The side-by-side picture")
    row = np.zeros((height, width, *pictures[0].shape[2:]), pictures[0].dtype)
    left = 0
    for picture in pictures:
        row[: len(picture), left : left + picture.shape[1]] = picture
        left += picture.shape[1] + gap
    return row


def _sheet_numbers(stack: Stack) -> list[int]:
    numbers = stack.sample(min(len(stack), _SHEET_FRAMES))
    if len(numbers) < len(stack):
        remedy = for_caller(command="Choose them with --take", python="Give fewer to choose them")
        warn(f"The contact sheet shows {len(numbers)} evenly spread frames of {len(stack)}. {remedy}.")
    return numbers


def _contact_sheet(panels: list[Panel], ranges: list[Range], look: Look) -> Array:
    cells = []
    for number in _sheet_numbers(panels[0].stack):
        frames = [as_floats(panel.stack.read(number, number + 1)[0]) for panel in panels]
        cell = _picture(frames, number, panels, ranges, look)
        cells.append(stamp(cell, str(panels[0].numbers[number]), right=True) if len(panels[0].numbers) > 1 else cell)
    height, width = (side + _GAP for side in cells[0].shape[:2])
    columns = min(len(cells), max(1, round(math.sqrt(2 * len(cells) * height / width))))
    sheet = np.zeros(
        (math.ceil(len(cells) / columns) * height - _GAP, columns * width - _GAP, *cells[0].shape[2:]), np.uint8
    )
    for index, cell in enumerate(cells):
        top, left = index // columns * height, index % columns * width
        sheet[top : top + height - _GAP, left : left + width - _GAP] = cell
    return sheet
