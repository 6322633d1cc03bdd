"""Our own copy of the snapshots that have arrived. It lies on disk beside the journal, and so outlives a kill."""

import json
import math
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import numpy as np

from scitool.camera.stack import Stack
from scitool.core.arrays import Array, Floats, as_floats
from scitool.workflows.watch.shots import Shot


def shot_from(values: Sequence[Any]) -> Shot:
    """Return the shot whose fields were stored as this JSON list."""
    shot = Shot(*values)
    return replace(shot, skipped=tuple(shot.skipped))


class Spool:
    """A spool holds images of one size in the order of their arrival, and a line about each in the file `index`."""

    def __init__(self, index: Path, size: tuple[int, int]) -> None:
        self.shots: list[Shot] = []
        self.absent = 0  # How many of the first shots have no pixels here.
        self._index, self._pixels, self._size = index, index.with_name("pixels"), size
        self._image_bytes = 4 * math.prod(size)
        self._pixels.touch()
        whole, length = self._pixels.stat().st_size // self._image_bytes, 0
        with index.open("ab+") as file:
            file.seek(0)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                has_pixels, *fields = json.loads(line)
                if has_pixels and len(self.shots) - self.absent >= whole:
                    break
                self.shots.append(shot_from(fields))
                self.absent, length = self.absent + (not has_pixels), length + len(line)
            file.truncate(length)

    def append(self, shot: Shot, image: Floats | None) -> None:
        """Keep a shot with its image. Only shots before all others may have none."""
        if image is None:
            self.absent += 1
        else:
            with self._pixels.open("rb+") as file:
                file.seek((len(self.shots) - self.absent) * self._image_bytes)
                file.write(as_floats(image).data)
        with self._index.open("a", encoding="ascii", newline="\n") as lines:
            lines.write(f"{json.dumps([image is not None, *astuple(shot)])}\n")
        self.shots.append(shot)

    def stack(self, rows: Sequence[int], label: str) -> Stack:
        """Return the images in this order of their rows. One that is absent reads as zeros."""

        def fetch(start: int, stop: int) -> Array:
            images = np.zeros((stop - start, *self._size), np.float32)
            with self._pixels.open("rb") as file:
                for image, row in zip(images, rows[start:stop], strict=True):
                    if row >= self.absent:
                        file.seek((row - self.absent) * self._image_bytes)
                        file.readinto(image.data)
            return images

        return Stack(label, (len(rows), *self._size), fetch)
