"""The newest snapshot and the gauges' recent history, for `watch`. One thread writes each, and the server reads."""

import json
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from scitool.core.arrays import Floats

_HISTORY, _NOTICES = 240, 5


@dataclass(frozen=True)
class Shown:
    """A snapshot's frames, and where they came from."""

    number: int
    file: str
    frames: Floats
    times_ms: list[float] | None

    def describe(self) -> dict[str, Any]:
        return {"number": self.number, "file": self.file, "shape": self.frames.shape, "times_ms": self.times_ms}


@dataclass
class Live:
    """What the page shows of a watched folder."""

    folder: str
    shown: Shown | None = None
    arrived: int = 0
    saved: int | None = None
    record: dict[str, Any] = field(default_factory=dict)
    notices: deque[str] = field(default_factory=lambda: deque(maxlen=_NOTICES))
    _readings: deque[dict[str, float | None]] = field(default_factory=lambda: deque(maxlen=_HISTORY))

    def add_reading(self, reading: dict[str, float | None]) -> None:
        self._readings.append(reading | {"time": time.time()})

    def routes(self) -> list[web.RouteDef]:
        async def about(_: web.Request) -> web.Response:
            return web.json_response({"live": True, "folder": self.folder})

        async def state(_: web.Request) -> web.Response:
            newest, counts = self.shown and self.shown.describe(), {"arrived": self.arrived, "saved": self.saved}
            lists = {"readings": list(self._readings), "notices": list(self.notices)}
            return web.json_response({"newest": newest, "record": self.record} | counts | lists)

        async def frames(_: web.Request) -> web.Response:
            if not (shown := self.shown):
                raise web.HTTPNotFound
            return web.Response(body=shown.frames.tobytes(), headers={"X-Snapshot": json.dumps(shown.describe())})

        return [web.get("/api/about", about), web.get("/api/live", state), web.get("/api/live/frames", frames)]
