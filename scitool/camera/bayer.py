"""Bayer mosaics. An order names the 2x2 cell from the top-left pixel, row by row."""

import cv2
import numpy as np

from scitool.core.arrays import Array, Floats, as_floats
from scitool.core.errors import ScitoolError

ORDERS = ("RGGB", "BGGR", "GRBG", "GBRG")

# Malvar, He and Cutler (ICASSP 2004): linear interpolation, corrected by the sampled colour's Laplacian.
_GREEN, _ALONG_ROW, _DIAGONAL = (
    np.array(taps, np.float32) / 8
    for taps in (
        [[0, 0, -1, 0, 0], [0, 0, 2, 0, 0], [-1, 2, 4, 2, -1], [0, 0, 2, 0, 0], [0, 0, -1, 0, 0]],
        [[0, 0, 0.5, 0, 0], [0, -1, 0, -1, 0], [-1, 4, 5, 4, -1], [0, -1, 0, -1, 0], [0, 0, 0.5, 0, 0]],
        [[0, 0, -1.5, 0, 0], [0, 2, 0, 2, 0], [-1.5, 0, 6, 0, -1.5], [0, 2, 0, 2, 0], [0, 0, -1.5, 0, 0]],
    )
)


def parse_order(text: str) -> str:
    """Return a Bayer order in capitals, or refuse a text that is none."""
    order = text.strip().upper()
    if order not in ORDERS:
        raise ScitoolError(
            f"{text!r} is not a Bayer order. Name the 2x2 cell from the top-left pixel: {', '.join(ORDERS)}."
        )
    return order


def red_site(order: str) -> tuple[int, int]:
    """Return the row and column of the red pixel in the 2x2 cell."""
    return divmod(order.index("R"), 2)


def shift_order(order: str, rows: int, columns: int) -> str:
    """Return the order of a crop that starts at this row and column."""
    return "".join(order[(row + rows) % 2 * 2 + (column + columns) % 2] for row in (0, 1) for column in (0, 1))


def sites(order: str) -> list[tuple[slice, slice]]:
    """Return the indices of the red, first green (in the red rows), second green and blue pixels."""
    row, column = red_site(order)
    return [(slice(r, None, 2), slice(c, None, 2)) for r in (row, 1 - row) for c in (column, 1 - column)]


def split(mosaic: Array, order: str) -> list[Array]:
    """Split mosaics, (..., H, W), into views of R, G1, G2 and B (STFormer paper, equations 8 to 11).

    Where a side is odd, the planes differ in size by a pixel.
    """
    return [mosaic[..., rows, columns] for rows, columns in sites(order)]


def merge(planes: list[Array], order: str) -> Array:
    """Interleave the planes R, G1, G2 and B into mosaics."""
    red, blue = planes[0], planes[3]
    shape = (*red.shape[:-2], red.shape[-2] + blue.shape[-2], red.shape[-1] + blue.shape[-1])
    mosaic = np.empty(shape, red.dtype)
    for view, plane in zip(split(mosaic, order), planes, strict=True):
        view[...] = plane
    return mosaic


def to_mosaic(rgb: Array, order: str) -> Array:
    """Return the one colour that the sensor keeps of each pixel: (..., H, W, 3) -> (..., H, W)."""
    return merge([split(rgb[..., channel], order)[site] for site, channel in enumerate((0, 1, 1, 2))], order)


def demosaic(mosaics: Floats, order: str) -> Floats:
    """Interpolate the missing colours: (T, H, W) -> (T, H, W, 3). Sampled values are kept, so `to_mosaic` undoes it."""
    rgb = np.empty((*mosaics.shape, 3), np.float32)
    for frame, mosaic in zip(rgb, mosaics, strict=True):
        green, along_row, along_column, diagonal = (
            cv2.filter2D(mosaic, -1, taps) for taps in (_GREEN, _ALONG_ROW, _ALONG_ROW.T.copy(), _DIAGONAL)
        )
        colours_at_site = (
            (mosaic, green, diagonal),
            (along_row, mosaic, along_column),
            (along_column, mosaic, along_row),
            (diagonal, green, mosaic),
        )
        for site, colours in zip(sites(order), colours_at_site, strict=True):
            for channel, colour in enumerate(colours):
                frame[(*site, channel)] = colour[site]
    return rgb


def to_gray(rgb: Array) -> Floats:
    """Return the luma of RGB values by ITU-R BT.601: (..., 3) -> (...)."""
    return as_floats(rgb @ np.array([0.299, 0.587, 0.114], np.float32))
