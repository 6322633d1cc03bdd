"""Finished sequences, for `view`. Only the frames that are asked for are read."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from aiohttp import web

from scitool.camera.stack import Stack
from scitool.core.arrays import Floats, as_floats
from scitool.io.formats.stored import Spacing

_MAX_TRACE_FRAMES = 512
_MAX_LISTED = 16  # Of a record's list.


@dataclass(frozen=True, kw_only=True)
class Recording:
    """A recording is one input of the page."""

    name: str
    stack: Stack
    spacing: Spacing
    # These three place it in its capture, so that the inputs line up.
    first_frame: int = 0
    frames_per_image: int = 1  # More than 1 for a measurement, whose image stays up for all its frames.
    origin: tuple[int, int] = (0, 0)  # The sensor's x and y at its top-left pixel.
    uncertainty_of: int | None = None  # For an overlay, the number of the input that it lies over.
    why_no_times: str = ""
    record: dict[str, Any]
    _reading: threading.Lock = field(default_factory=threading.Lock, init=False)

    def frame(self, number: int) -> Floats:
        """Read one image. NaN and infinite values are kept, for the page to point out."""
        with self._reading:
            return as_floats(self.stack.fetch(number, number + 1)[0])

    def describe(self) -> dict[str, Any]:
        """Return what the page needs to know besides the frames' values."""
        return {
            "name": self.name,
            "shape": self.stack.shape,
            "first_frame": self.first_frame,
            "frames_per_image": self.frames_per_image,
            "origin": self.origin,
            "uncertainty_of": self.uncertainty_of,
            "why_no_times": self.why_no_times,
            "pixel_size_um": self.spacing.pixel_size_um,
            "record": shortened(self.record),
        }


def shortened(value: Any) -> Any:
    """Return a record with each long list replaced by its ends and its length."""
    if isinstance(value, dict):
        return {key: shortened(each) for key, each in value.items()}
    if isinstance(value, list) and len(value) > _MAX_LISTED:
        return f"{value[0]}, {value[1]}, ... {value[-1]} ({len(value)} values)"
    return value


def recording_routes(current: Callable[[], list[Recording]]) -> list[web.RouteDef]:
    """Return the routes that serve the inputs. `current` gives the same list until one of their files changes."""
    recordings, version = current(), 0

    def number(text: str | None, count: int) -> int:
        if not (text and text.isdecimal() and len(text) < 10 and int(text) < count):
            raise web.HTTPNotFound
        return int(text)

    def chosen(request: web.Request) -> Recording:
        return recordings[number(request.match_info["input"], len(recordings))]

    async def about(_: web.Request) -> web.Response:
        nonlocal recordings, version
        if (now := await asyncio.to_thread(current)) is not recordings:
            recordings, version = now, version + 1
        inputs = [each.describe() for each in recordings]
        return web.json_response({"live": False, "version": version, "inputs": inputs})

    async def frame(request: web.Request) -> web.Response:
        recording = chosen(request)
        index, times = number(request.match_info["frame"], len(recording.stack)), recording.spacing.times_ms
        values = await asyncio.to_thread(recording.frame, index)
        return web.Response(body=values.tobytes(), headers={"X-Time-Ms": f"{times[index]:.9g}"} if times else {})

    async def trace(request: web.Request) -> web.Response:
        recording = chosen(request)
        row, column, start = map(
            number, map(request.query.get, ("y", "x", "start")), (*recording.stack.size, len(recording.stack))
        )
        numbers = range(start, len(recording.stack))[: number(request.query.get("count"), _MAX_TRACE_FRAMES + 1)]
        values = await asyncio.to_thread(lambda: [float(np.mean(recording.frame(n)[row, column])) for n in numbers])
        return web.json_response([each if np.isfinite(each) else None for each in values])

    return [
        web.get("/api/about", about),
        web.get("/api/frame/{input}/{frame}", frame),
        web.get("/api/trace/{input}", trace),
    ]
