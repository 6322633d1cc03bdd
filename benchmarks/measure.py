"""Timing and memory."""

import math
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

Table = list[list[str]]
DOCS = Path(__file__).parents[1] / "docs"

# The kernel's own figure for a child would count the memory of the benchmark that started it.
_WITH_PEAK = """
import atexit, sys
from scitool.cli import main
if __name__ == "__main__":
    atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
    main()
"""


class Finished(NamedTuple):
    """A command that succeeded."""

    seconds: float
    megabytes: float
    output: str


def best_times(jobs: dict[str, Callable[[], object]], rounds: int, seconds_each: float = 0.3) -> dict[str, float]:
    """Each job's best warm time. They take turns, so that a noisy moment does not fall on one alone."""
    best = dict.fromkeys(jobs, math.inf)
    for _ in range(rounds):
        for name, job in jobs.items():
            until = time.perf_counter() + seconds_each
            while (started := time.perf_counter()) < until:
                job()
                best[name] = min(best[name], time.perf_counter() - started)
    return best


def command(
    line: str, *more: object, folder: str, threads: int | None = None, checkout: Path | None = None
) -> Finished:
    """Run scitool, or another checkout of it, in a process of its own. Peak memory needs Linux."""
    limits = {f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "MKL", "NUMBA")} if threads else {}
    limits |= {"PYTHONPATH": str(checkout.resolve())} if checkout else {}
    arguments = [sys.executable, "-c", _WITH_PEAK, *line.split(), *map(str, more)]
    started = time.perf_counter()
    done = subprocess.run(arguments, cwd=folder, env=os.environ | limits, capture_output=True, text=True)
    peak = re.search(r"VmHWM:\s*(\d+)", done.stderr)
    if done.returncode or not peak:
        raise RuntimeError(f"scitool {line} failed:\n{done.stderr}")
    return Finished(time.perf_counter() - started, int(peak[1]) * 1024 / 1e6, done.stdout)


def devices() -> list[str]:
    import torch

    return ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def hardware() -> str:
    import numba
    import torch

    about = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", about)
    extensions = {"avx2": "AVX2", "avx512f": "AVX-512", "avx512_vnni": "VNNI", "avx512_bf16": "bfloat16"}
    present = ", ".join(name for flag, name in extensions.items() if flag in about.split())
    cpu = f"{model[1] if model else 'unnamed CPU'} ({present})"
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    libraries = f"torch {torch.__version__}, numba {numba.__version__}"
    return f"Measured on {os.cpu_count()} cores of an {cpu}, with {gpu}; {libraries}."


def publish(section: str, table: Table, footer: str | None, write: bool, page: str = "benchmarks.md") -> None:
    """Print a table and, with `write`, put it between its marks in a page of docs/."""
    header, *rows = table
    text = "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
    if footer:
        text += f"\n{footer}\n"
    print(f"{section}\n{text}", flush=True)
    if write:
        marks = re.compile(f"(<!-- {section} -->\n).*?(<!-- end -->)", re.S)
        path = DOCS / page
        path.write_text(marks.sub(lambda found: f"{found[1]}{text}\n{found[2]}", path.read_text("utf-8")), "utf-8")
