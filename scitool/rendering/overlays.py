"""Text on 8-bit pictures, gray or RGB."""

import functools
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from scitool.arrays import Array


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's DejaVu has Greek and Cyrillic, which Pillow's own font lacks."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def _font_size(size: tuple[int, ...]) -> int:
    return max(10, min(size[:2]) // 22)


@functools.lru_cache(maxsize=32)
def _strip(text: str, size: int, width: int | None = None) -> Array:
    """White on black. Text that is too long for `width` loses its middle."""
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
    return np.concatenate([_like(_strip(text, _font_size(sized_for), picture.shape[1]), picture), picture])


def stamp(picture: Array, text: str, right: bool = False) -> Array:
    """Write in a bottom corner, in place."""
    strip = _strip(text, _font_size(picture.shape))[: len(picture), : picture.shape[1]]
    columns = slice(-strip.shape[1], None) if right else slice(strip.shape[1])
    picture[-len(strip) :, columns] = _like(strip, picture)
    return picture
