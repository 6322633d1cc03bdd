"""`watch` against a camera's pace, and `view` in a real browser."""

import json
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

import scitool
from benchmarks.measure import Table
from benchmarks.quality import scene

_RATE, _SECONDS = 20, 60
_COUNT_FRAMES_SHOWN = """() => new Promise((done) => {
  let shown = 0;
  new MutationObserver(() => shown++).observe(document.getElementById("position"), { childList: true });
  setTimeout(() => done(shown / 4), 4000);
})"""


@contextmanager
def _serving(line: str, folder: str) -> Iterator[tuple[str, int]]:
    """The page's address and the process's number."""
    arguments = [sys.executable, "-m", "scitool", *line.split(), "--port", "0", "--no-browser"]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield re.findall(r"http://\S+", process.stdout.readline())[0], process.pid
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


def _state(address: str) -> dict[str, Any]:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address}api/live") as response:
        return json.load(response)


def _megabytes(process: int) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) * 1024 / 1e6


def watch(data: Path) -> Table:
    meas, mask, _ = scene(data, "traffic")
    count, closed, delays, memory = _RATE * _SECONDS, [], [], []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "camera").mkdir()
        np.save(f"{folder}/mask.npy", mask)
        with _serving("watch camera --mask mask.npy --method gap-tv -o frames.h5", folder) as (address, process):
            started, last = time.monotonic() + 3, -1  # A person takes longer to start the camera.
            while last < count - 1:
                if len(closed) < count and time.monotonic() >= started + len(closed) / _RATE:
                    tifffile.imwrite(f"{folder}/camera/{len(closed)}.tif", meas[len(closed) % len(meas)])
                    closed.append(time.monotonic())
                if (newest := _state(address)["newest"]) and newest["number"] > last:
                    delays += [time.monotonic() - each for each in closed[last + 1 : newest["number"] + 1]]
                    last = newest["number"]
                    memory.append(_megabytes(process))
                time.sleep(0.02)
            while _state(address)["saved"] < count:
                time.sleep(0.02)
        saved = len(scitool.load(f"{folder}/frames.h5")) // len(mask)
    settled, growth = delays[5 * _RATE :], memory[-1] / memory[len(memory) // 4]
    return [
        ["snapshots saved", "delay of the first, s", "after 5 s: median", "longest", "memory, 60 s over 15 s"],
        [f"{saved} of {count}", *(f"{each:.2f}" for each in (delays[0], np.median(settled), max(settled), growth))],
    ]


def view(_: Path) -> Table:
    from playwright.sync_api import sync_playwright

    table = [["512x512 frames", "from the command to the first frame, s", "frames a second, with 60 asked for"]]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for count in (40, 40_000):
            # The file is sparse, so only the frames that will be played take room.
            frames = np.lib.format.open_memmap(f"{folder}/{count}.npy", "w+", np.float32, (count, 512, 512))
            frames[:400] = np.random.default_rng(0).random(frames[:400].shape, np.float32)
            frames.flush()
            started = time.monotonic()
            with _serving(f"view {count}.npy", folder) as (address, _process):
                tab.goto(address)
                tab.locator("#position", has_text="frame").wait_for()
                first = time.monotonic() - started
                tab.fill("#fps", "60")
                if tab.inner_text("#play") == "Play":
                    tab.click("#play")
                table.append([f"{count:,}", f"{first:.2f}", f"{tab.evaluate(_COUNT_FRAMES_SHOWN):.0f}"])
    return table
