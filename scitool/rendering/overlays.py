"""Text on 8-bit pictures, gray or RGB."""

import functools
import math
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from scitool.core.arrays import Array


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Load Matplotlib's DejaVu, which has the Greek and Cyrillic letters that Pillow's own font lacks."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def _font_size(size: tuple[int, ...]) -> int:
    return max(10, min(size[:2]) // 22)


@functools.lru_cache(maxsize=32)
def _strip(text: str, size: int, width: int | None = None) -> Array:
    """Draw text in white on black. Text that is too long for `width` loses its middle."""
    font, text = _font(size), " ".join(text[:500].split())
    shown, keep = text, len(text) // 2
    while width and keep and font.getlength(shown) > width - 6:
        keep -= 1
        shown = f"{text[:keep]}…{text[len(text) - keep :]}"
    strip = Image.new("L", (width or int(font.getlength(shown)) + 6, (size * 3 // 2) & ~1))
    ImageDraw.Draw(strip).text((3, strip.height / 2), shown, 255, font, "lm")
    return np.asarray(strip)


def _like(strip: Array, picture: Array) -> Array:
    return strip if picture.ndim == 2 else np.repeat(strip[..., None], 3, 2)


def with_banner(picture: Array, text: str, sized_for: tuple[int, ...]) -> Array:
    """Return the picture with a line of text above it, in a font that suits a picture of size `sized_for`."""
    return np.concatenate([_like(_strip(text, _font_size(sized_for), picture.shape[1]), picture), picture])


def stamp(picture: Array, text: str, right: bool = False) -> Array:
    """Write text in a bottom corner of the picture, in place."""
    strip = _strip(text, _font_size(picture.shape))[: len(picture), : picture.shape[1]]
    columns = slice(-strip.shape[1], None) if right else slice(strip.shape[1])
    picture[-len(strip) :, columns] = _like(strip, picture)
    return picture


def time_text(times_ms: Sequence[float], number: int) -> str:
    """Return a frame's time in ms, with enough decimals to tell one frame from the next."""
    step = times_ms[1] - times_ms[0] if len(times_ms) > 1 else times_ms[0]
    return f"{times_ms[number]:.{max(0, 2 - math.floor(math.log10(max(step, 1e-9))))}f} ms"


def stamp_time(picture: Array, times_ms: Sequence[float], number: int) -> None:
    """Write a frame's time in the picture's bottom left corner, in place."""
    stamp(picture, time_text(times_ms, number))


def scale_bar_for(width: int, pixel_size_um: float) -> tuple[float, str]:
    """Choose a round length of up to a quarter of the width, and return it in pixels and in words."""
    longest = width * pixel_size_um / 4
    decade = 10.0 ** math.floor(math.log10(longest))
    length = max(each * decade for each in (1, 2, 5) if each * decade <= longest * (1 + 1e-9))
    unit, name = next((each for each in ((1e6, "m"), (1e3, "mm"), (1, "µm")) if length >= each[0]), (1e-3, "nm"))
    return length / pixel_size_um, f"{length / unit:g} {name}"


def stamp_scale_bar(picture: Array, pixel_size_um: float) -> None:
    """Draw a scale bar in the top right corner, in place. A picture with no room for it gets none."""
    length, text = scale_bar_for(picture.shape[1], pixel_size_um)
    label, bar = _strip(text, _font_size(picture.shape)), round(length)
    thickness = max(2, len(label) // 6)
    box = np.zeros((len(label) + thickness + 3, max(label.shape[1], bar + 6)), np.uint8)
    box[3 : 3 + thickness, (box.shape[1] - bar) // 2 :][:, :bar] = 255
    box[-len(label) :, (box.shape[1] - label.shape[1]) // 2 :][:, : label.shape[1]] = label
    if len(box) <= len(picture) and box.shape[1] <= picture.shape[1]:
        picture[: len(box), -box.shape[1] :] = _like(box, picture)


def with_scale(picture: Array, bar: Array, ticks: list[str]) -> Array:
    """Return the picture with a colour bar beneath it, and with texts spread from the bar's left to its right.

    A picture too narrow for the two end texts gets a margin.
    """
    size = _font_size(picture.shape)
    width = max(picture.shape[1], sum(_strip(text, size).shape[1] for text in (ticks[0], ticks[-1])))
    picture, bar = np.pad(picture, ((0, 0), (0, width - picture.shape[1]), (0, 0))), cv2.resize(bar, (width, 1))
    labels = np.zeros_like(_strip("", size, width))
    for number, text in enumerate(ticks):
        strip = _strip(text, size)
        if number in (0, len(ticks) - 1) or strip.shape[1] * len(ticks) <= width:
            left = (width - strip.shape[1]) * number // (len(ticks) - 1)
            labels[:, left : left + strip.shape[1]] = strip
    return np.concatenate(
        [picture, np.zeros((2, width, 3), np.uint8), np.repeat(bar, size & ~1, 0), _like(labels, picture)]
    )
