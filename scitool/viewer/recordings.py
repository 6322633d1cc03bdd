"""Finished sequences, for `view`. Only the frames that are asked for are read."""

import asyncio
import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from aiohttp import web

from scitool.camera.stack import Stack
from scitool.core.arrays import Floats
from scitool.io.formats.stored import Spacing

_MAX_TRACE_FRAMES = 512
_MAX_LISTED = 16  # Of a record's list.


@dataclass(frozen=True, kw_only=True)
class Recording:
    """One input of the page."""

    name: str
    stack: Stack
    spacing: Spacing
    first_frame: int  # In its capture, so that a result of some snapshots lines up with the whole truth.
    is_uncertainty: bool
    record: dict[str, Any]
    _reading: threading.Lock = field(default_factory=threading.Lock, init=False)

    def frame(self, number: int) -> Floats:
        with self._reading:
            return self.stack.read(number, number + 1)[0]

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "shape": self.stack.shape,
            "first_frame": self.first_frame,
            "is_uncertainty": self.is_uncertainty,
            "pixel_size_um": self.spacing.pixel_size_um,
            "record": shortened(self.record),
        }


def shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: shortened(each) for key, each in value.items()}
    if isinstance(value, list) and len(value) > _MAX_LISTED:
        return f"{value[0]}, {value[1]}, ... {value[-1]} ({len(value)} values)"
    return value


def recording_routes(recordings: list[Recording]) -> list[web.RouteDef]:
    def number(text: str | None, count: int) -> int:
        if not (text and text.isdecimal() and len(text) < 10 and int(text) < count):
            raise web.HTTPNotFound
        return int(text)

    def chosen(request: web.Request) -> Recording:
        return recordings[number(request.match_info["input"], len(recordings))]

    async def about(_: web.Request) -> web.Response:
        return web.json_response({"live": False, "inputs": [each.describe() for each in recordings]})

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
        return web.json_response(values)

    return [
        web.get("/api/about", about),
        web.get("/api/frame/{input}/{frame}", frame),
        web.get("/api/trace/{input}", trace),
    ]
