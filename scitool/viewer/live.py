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
    """The page shows one of these: a snapshot's frames, with the file that they came from."""

    number: int
    file: str
    frames: Floats
    times_ms: list[float] | None

    def describe(self) -> dict[str, Any]:
        """Return what the page needs to know besides the frames' values."""
        return {"number": self.number, "file": self.file, "shape": self.frames.shape, "times_ms": self.times_ms}


@dataclass
class Live:
    """This is the state of a watched folder, as the page shows it."""

    folder: str
    shown: Shown | None = None
    arrived: int = 0
    saved: int | None = None
    record: dict[str, Any] = field(default_factory=dict)
    notices: deque[str] = field(default_factory=lambda: deque(maxlen=_NOTICES))
    troubles: list[str] = field(default_factory=list)  # Why files cannot be taken, for as long as that holds.
    warnings: list[str] = field(default_factory=list)  # About the snapshot that is shown.
    _last_arrival: float | None = None  # By `time.monotonic`, since a network share's clock may be off.
    _readings: deque[dict[str, float | None]] = field(default_factory=lambda: deque(maxlen=_HISTORY))

    def note_arrival(self, snapshots: int) -> None:
        """Count snapshots that have just arrived."""
        self.arrived += snapshots
        self._last_arrival = time.monotonic()

    def last_words(self) -> str:
        """Return what the page says once the run has ended normally."""
        saved = "" if self.saved is None else f", and {self.saved} were saved"
        return f"Watching has finished: {self.arrived} snapshots arrived{saved}."

    def add_reading(self, reading: dict[str, float | None]) -> None:
        """Add one reading of the gauges to their history."""
        self._readings.append(reading | {"time": time.time()})

    def routes(self) -> list[web.RouteDef]:
        """Return the routes that serve this state and the newest frames."""

        async def about(_: web.Request) -> web.Response:
            return web.json_response({"live": True, "folder": self.folder})

        async def state(_: web.Request) -> web.Response:
            newest, counts = self.shown and self.shown.describe(), {"arrived": self.arrived, "saved": self.saved}
            lists = {"readings": list(self._readings), "notices": [*self.notices, *self.troubles, *self.warnings]}
            age = self._last_arrival and time.monotonic() - self._last_arrival
            return web.json_response({"newest": newest, "age_seconds": age, "record": self.record} | counts | lists)

        async def frames(_: web.Request) -> web.Response:
            if not (shown := self.shown):
                raise web.HTTPNotFound
            return web.Response(body=shown.frames.tobytes(), headers={"X-Snapshot": json.dumps(shown.describe())})

        return [web.get("/api/about", about), web.get("/api/live", state), web.get("/api/live/frames", frames)]
