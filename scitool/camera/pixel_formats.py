"""GenICam pixel formats: how a camera lays its values out in bytes."""

import math
from dataclasses import dataclass

import numpy as np

from scitool.core.arrays import Array

_COLOURS = {"Mono": None, "BayerRG": "RGGB", "BayerBG": "BGGR", "BayerGR": "GRBG", "BayerGB": "GBRG"}
# Bits of a value, then the bytes and pixels of the shortest run that repeats.
_DEPTHS = {
    "8": (8, 1, 1),
    "10": (10, 2, 1),
    "12": (12, 2, 1),
    "14": (14, 2, 1),
    "16": (16, 2, 1),
    "10p": (10, 5, 4),
    "12p": (12, 3, 2),
    "10Packed": (10, 3, 2),
    "12Packed": (12, 3, 2),
}


@dataclass(frozen=True)
class PixelFormat:
    """A pixel format packs each run of `run_pixels` values, of `bits` bits each, into `run_bytes` bytes."""

    name: str
    bayer: str | None
    bits: int
    run_bytes: int
    run_pixels: int

    @property
    def max_value(self) -> int:
        """Return the largest value that a pixel can have."""
        return 2**self.bits - 1

    def byte_count(self, pixels: int) -> int:
        """Return the bytes in one image. Rows have no padding, and each image starts on a new byte."""
        return math.ceil(pixels * self.run_bytes / self.run_pixels)

    def unpack(self, data: Array, pixels: int) -> Array:
        """Turn the bytes of one image into its uint16 values."""
        if self.run_pixels == 1:
            return data.view(f"<u{self.run_bytes}").astype(np.uint16)
        runs = _in_runs(data, self.run_bytes).astype(np.uint16)
        if self.name.endswith("Packed"):
            low, low_mask = self.bits - 8, self.max_value >> 8
            values = [runs[:, 0] << low | runs[:, 1] & low_mask, runs[:, 2] << low | runs[:, 1] >> 4 & low_mask]
        else:
            places = (divmod(pixel * self.bits, 8) for pixel in range(self.run_pixels))
            values = [(runs[:, byte] | runs[:, byte + 1] << 8) >> bit & self.max_value for byte, bit in places]
        return np.stack(values, 1).ravel()[:pixels]

    def pack(self, values: Array) -> bytes:
        """Turn the values of one image into its bytes."""
        if self.run_pixels == 1:
            return values.astype(f"<u{self.run_bytes}").tobytes()
        runs = _in_runs(values.astype(np.uint16).ravel(), self.run_pixels)
        if self.name.endswith("Packed"):
            high, low = runs >> (self.bits - 8), runs & (self.max_value >> 8)
            data = np.stack([high[:, 0], low[:, 0] | low[:, 1] << 4, high[:, 1]], 1)
        else:
            data = np.zeros((len(runs), self.run_bytes), np.uint16)
            for pixel in range(self.run_pixels):
                byte, bit = divmod(pixel * self.bits, 8)
                data[:, byte] |= runs[:, pixel] << bit
                data[:, byte + 1] |= runs[:, pixel] >> (8 - bit)
        return data.astype(np.uint8).tobytes()[: self.byte_count(values.size)]


def _in_runs(values: Array, length: int) -> Array:
    return np.pad(values, (0, -len(values) % length)).reshape(-1, length)


PIXEL_FORMATS = {
    f"{prefix}{depth}".lower(): PixelFormat(f"{prefix}{depth}", order, *layout)
    for prefix, order in _COLOURS.items()
    for depth, layout in _DEPTHS.items()
}
