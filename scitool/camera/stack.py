"""A sequence of images that is read in parts, wherever it comes from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from scitool.core.arrays import Array, Floats, as_floats
from scitool.core.errors import ScitoolError

_VALUES_PER_CHUNK = 2**21


@dataclass(frozen=True)
class Stack:
    """A stack is read by `fetch(start, stop)`. Time comes first: (T, H, W), or (T, H, W, 3) in RGB."""

    label: str  # How messages name it.
    shape: tuple[int, ...]
    fetch: Callable[[int, int], Array]

    @classmethod
    def of(cls, values: Array, label: str) -> "Stack":
        """Make a stack of an array that is in memory."""
        return cls(label, values.shape, lambda start, stop: values[start:stop])

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> tuple[int, int]:
        """Return an image's height and width."""
        return self.shape[1], self.shape[2]

    @property
    def is_colour(self) -> bool:
        """Tell whether the images are in RGB."""
        return len(self.shape) == 4

    def read(self, start: int = 0, stop: int | None = None) -> Floats:
        """Return the images from `start` to `stop` as finite float32. The array may be shared: do not write to it."""
        frames = as_floats(self.fetch(start, len(self) if stop is None else min(stop, len(self))))
        if not np.isfinite(frames).all():
            frame, row, column = np.argwhere(~np.isfinite(frames))[0][:3]
            raise ScitoolError(
                f"{self.label} holds NaN or infinite values, first in image {start + frame} at row {row}, "
                f"column {column}. Replace them with numbers that float32 can hold."
            )
        return frames

    def chunks(self) -> Iterator[Floats]:
        """Yield all the images, a few megabytes at a time."""
        length = max(1, _VALUES_PER_CHUNK // (self.shape[1] * self.shape[2]))
        return (self.read(start, start + length) for start in range(0, len(self), length))

    def frames(self) -> Iterator[Floats]:
        """Yield the images one by one."""
        return (frame for chunk in self.chunks() for frame in chunk)

    def sample(self, count: int) -> list[int]:
        """Return up to `count` evenly spread indices."""
        return sorted({round(index * (len(self) - 1) / max(count - 1, 1)) for index in range(count)})

    def span(self, start: int, stop: int) -> "Stack":
        """Return the images from `start` to `stop` as a stack of their own, without reading them."""
        shape = (min(stop, len(self)) - start, *self.shape[1:])
        return replace(self, shape=shape, fetch=lambda first, last: self.fetch(start + first, start + last))

    def map(self, change: Callable[[Array], Array], frame_shape: tuple[int, ...]) -> "Stack":
        """Apply a function of time-first arrays as they are read."""
        return Stack(self.label, (len(self), *frame_shape), lambda start, stop: change(self.fetch(start, stop)))
