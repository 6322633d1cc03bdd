"""How a mask has drifted since it was calibrated, and the mask as it is now."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from scitool.core.arrays import Array, Floats, as_floats

# Sharp features, each about a pixel wide, share their light linearly. Blurred ones need a longer kernel.
KERNELS = cv2.INTER_LANCZOS4, cv2.INTER_CUBIC, cv2.INTER_LINEAR
_UNKNOWN_PAST = 0.6  # Pixels outside the calibrated mask, up to which its edge is simply repeated.

Grid = tuple[Array, Array]  # Some rows, and some columns.


@dataclass(frozen=True)
class Alignment:
    """The mask moves `rows` down and `columns` right, and turns anticlockwise and grows about the frame's middle.

    Sharpening undoes the blur of a mask that was sampled between pixels. Below zero, it blurs.
    """

    rows: float = 0.0
    columns: float = 0.0
    sharpen_rows: float = 0.0
    sharpen_columns: float = 0.0
    turn: float = 0.0  # Radians, for small angles. This and the next three make up any linear map.
    growth: float = 0.0
    stretch: float = 0.0
    shear: float = 0.0
    kernel: int = 0  # Which of KERNELS interpolates.
    clips: bool = False  # Whether what the kernel overshoots is cut off.
    leak: float = 0.0  # The share of light that now passes where the mask is closed.

    def displacement(self, down: Array, across: Array) -> tuple[Array, Array]:
        """Return how far down and right the features have moved that are now this far from the middle, in pixels."""
        return (
            self.rows + (self.growth + self.stretch) * down + (self.shear - self.turn) * across,
            self.columns + (self.growth - self.stretch) * across + (self.shear + self.turn) * down,
        )

    def farthest(self, size: tuple[int, ...], other: "Alignment | None" = None) -> float:
        """Return the greatest distance, in pixels, between where this alignment and another put a feature."""
        corners = np.meshgrid(*([-side / 2, side / 2] for side in size))
        gaps = np.subtract(self.displacement(*corners), (other or Alignment()).displacement(*corners))
        return float(np.hypot(*gaps).max())

    def sources(self, size: tuple[int, ...], grid: Grid | None = None) -> tuple[Floats, Floats]:
        """Return the row and column of the calibrated mask that each pixel now sees."""
        rows, columns = np.ix_(*(grid or map(np.arange, size)))
        down, across = self.displacement(rows - (size[0] - 1) / 2, columns - (size[1] - 1) / 2)
        return as_floats(rows - down), as_floats(columns - across)

    def known(self, size: tuple[int, ...], grid: Grid | None = None) -> Array:
        """Mark the pixels that still see a part of the mask that was calibrated."""
        pairs = zip(self.sources(size, grid), size, strict=True)
        return np.logical_and(
            *(np.abs(place - (side - 1) / 2) <= (side - 1) / 2 + _UNKNOWN_PAST for place, side in pairs)
        )

    def move(self, patterns: Floats, grid: Grid | None = None) -> Floats:
        """Return the patterns, (B, H, W), as they are now, or their part on a grid. They are zero where unknown."""
        size, top = patterns.shape[1:], float(patterns.max())
        if self.farthest(size):
            rows, columns = self.sources(size, grid)
            is_whole = not (np.any(rows % 1) or np.any(columns % 1))
            kernel = cv2.INTER_NEAREST if is_whole else KERNELS[self.kernel]
            moved = [cv2.remap(each, columns, rows, kernel, None, cv2.BORDER_REFLECT) for each in patterns]
        else:
            moved = list(patterns[:, grid[0][:, None], grid[1]] if grid else patterns)
        if self.sharpen_rows or self.sharpen_columns:
            taps = [np.array([-each, 1 + 2 * each, -each]) for each in (self.sharpen_columns, self.sharpen_rows)]
            moved = [cv2.sepFilter2D(as_floats(each), -1, taps[0], taps[1]) for each in moved]
        result = np.stack(moved)
        if self.clips:
            result = result.clip(0, top)
        if self != Alignment():
            # A pixel that is closed in every pattern may stand for an unknown one, so no leak opens it.
            result = (result + self.leak * (top - result)) * (self.known(size, grid) & result.any(0))
        return as_floats(result)

    def describe(self) -> list[str]:
        """List the corrections in words, for a report."""
        parts = []
        if round(self.rows, 2) or round(self.columns, 2):
            parts.append(f"mask moved {describe_shift(round(self.rows, 2), round(self.columns, 2))}")
        if degrees := round(math.degrees(self.turn), 2):
            parts.append(f"turned {abs(degrees):g}° {'anticlockwise' if degrees > 0 else 'clockwise'}")
        if percent := round(100 * (self.growth + self.growth**2 - self.turn**2 / 2), 2):
            parts.append(f"scaled by {percent:+g}%")
        if sharpening := self.sharpen_rows + self.sharpen_columns:
            change = "sharpened" if sharpening > 0 else "blurred"
            parts.append(f"mask {change} by a sigma of {math.sqrt(abs(sharpening)):.2f} pixels")
        if self.leak:
            parts.append(f"{self.leak:.1%} of the light leaks through the closed mask")
        return parts


def describe_shift(rows: float, columns: float) -> str:
    """Put a shift by these many rows and columns into words."""
    moves = (rows, "row", "up" if rows < 0 else "down"), (columns, "column", "left" if columns < 0 else "right")
    return " and ".join(f"{abs(size):g} {noun}{'' if abs(size) == 1 else 's'} {way}" for size, noun, way in moves)
