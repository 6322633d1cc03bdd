"""Compiling kernels side by side, in other processes, while this one goes on with its work."""

import atexit
import logging
import os
import queue
import subprocess
import sys
import threading
from concurrent.futures import Future, as_completed
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from scitool.core.threads import thread_count
from scitool.kernels.cpu.runtime import cache, processor

_MOST_WORKERS = 8  # Each takes about 200 MB.
_PATIENCE = 5.0  # A worker waits this many seconds for more kernels, since starting another would take about one.


class Workers:
    """These processes start when there is something to compile, and end when there is no more."""

    def __init__(self) -> None:
        self._jobs: dict[str, Future[bytes | None]] = {}
        self._waiting: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._lock, self._running = threading.Lock(), 0

    def start(self, name: str) -> None:
        """Begin to compile the kernel that has this full name, unless that is already under way."""
        with self._lock:
            if name not in self._jobs:
                self._jobs[name] = Future()
                self._waiting.put(name)
                if self._running < min(thread_count(), _MOST_WORKERS, len(self._unfinished())):
                    self._running += 1
                    threading.Thread(target=self._serve, daemon=True).start()

    def result(self, name: str) -> bytes | None:
        """Return a kernel's machine code, or None if no other process could make it.

        This waits for every kernel that was started, or a short run would leave some to be started again by the next.
        """
        self.start(name)
        log = logging.getLogger("scitool")
        log.info("Compiling for this processor. Later runs start sooner.")
        with self._lock:
            jobs, total = self._unfinished(), len(self._jobs)
        hidden = None if jobs and log.isEnabledFor(logging.INFO) else True
        for _ in tqdm(
            as_completed(jobs), initial=total - len(jobs), total=total, unit="kernel", leave=False, disable=hidden
        ):
            pass
        return self._jobs[name].result()

    def __contains__(self, name: str) -> bool:
        return name in self._jobs

    def _unfinished(self) -> list[Future[bytes | None]]:
        return [job for job in self._jobs.values() if not job.done()]

    def _next_name(self) -> str | None:
        while True:
            with suppress(queue.Empty):
                return self._waiting.get(timeout=_PATIENCE)
            with self._lock:
                if self._waiting.empty():
                    self._running -= 1
                    return None

    def _serve(self) -> None:
        process = _start_compiler()
        for name in iter(self._next_name, None):
            code = None
            try:
                code = cache.read(name)  # Another program may have compiled it meanwhile.
                if not code and process and (code := _ask(process, name)):
                    cache.write(name, code)
            finally:
                self._jobs[name].set_result(code)
        if process:
            with suppress(OSError), process:  # Leaving this block closes the pipes.
                _stop(process)


def _start_compiler() -> "subprocess.Popen[bytes] | None":
    # Where Python is embedded in another program, `sys.executable` would start that program.
    if getattr(sys, "frozen", False) or not Path(sys.executable or "").name.lower().startswith("python"):
        return None
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")} | {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "OPENBLAS_NUM_THREADS": "1",
        "NUMBA_CPU_NAME": processor.NAME,
        "NUMBA_CPU_FEATURES": processor.FEATURES,
        "NUMBA_OPT": "0",  # Each kernel is optimised once, as a whole, and not again with each helper.
    }
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.compiler"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError:
        return None
    atexit.register(_stop, process)
    return process


def _ask(process: "subprocess.Popen[bytes]", name: str) -> bytes | None:
    assert process.stdin and process.stdout
    with suppress(OSError, ValueError):
        process.stdin.write(f"{name}\n".encode())
        process.stdin.flush()
        reply = process.stdout.readline().decode()
        version, code = reply.split()
        if version == cache.VERSION and reply.endswith("\n"):
            return bytes.fromhex(code)
    _stop(process)  # Its next line could be the answer to this question.
    return None


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()
