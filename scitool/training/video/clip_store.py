"""Clips in one temporary file, which every worker process maps. So none needs its own copy, however it was started."""

import tempfile
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from scitool.core.arrays import Array


class ClipStore(Sequence[Array]):
    """A read-only list of uint8 arrays, which is pickled as the name of its file."""

    def __init__(self, clips: Iterable[Array]) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="scitool-clips-", ignore_cleanup_errors=True)
        self._path = Path(self._folder.name, "clips.bin")
        self._places: list[tuple[int, tuple[int, ...]]] = []
        with self._path.open("wb") as file:
            for clip in clips:
                self._places.append((file.tell(), clip.shape))
                file.write(np.ascontiguousarray(clip, np.uint8).data)

    @cached_property
    def _bytes(self) -> Array:
        return np.asarray(np.memmap(self._path, np.uint8, "r"))

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        start, shape = self._places[index]
        return self._bytes[start : start + np.prod(shape)].reshape(shape)

    def __getstate__(self) -> dict[str, Any]:
        return {"_path": self._path, "_places": self._places}
