"""The wait for a result, against an earlier checkout in the same run."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import Table
from benchmarks.quality import SCENES, scene

_ROOT = Path(__file__).parents[1]
_ROUNDS = 5
_SET_BY_IMPORTING_SCITOOL = "GOMP_SPINCOUNT", "KMP_BLOCKTIME"
_AVX2_ONLY = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+f16c",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENCV_CPU_DISABLE": "AVX512_SKX",
    "OPENBLAS_CORETYPE": "Haswell",
}


def against(data: Path, earlier: Path) -> Table:
    """Each checkout has its own cache, which is empty at first. Both have their bytecode, as after `pip install`."""
    checkouts = earlier.resolve(), _ROOT
    for checkout in checkouts:
        compileall.compile_dir(checkout / "scitool", quiet=1)
    with tempfile.TemporaryDirectory() as folder:

        def python(checkout: Path, *arguments: object, **settings: str) -> tuple[float, str]:
            plain = {name: value for name, value in os.environ.items() if name not in _SET_BY_IMPORTING_SCITOOL}
            own = {"PYTHONPATH": str(checkout), "NUMBA_CACHE_DIR": f"{folder}/cache{checkouts.index(checkout)}"}
            line, started = [sys.executable, "-P", *map(str, arguments)], time.perf_counter()
            done = subprocess.run(line, cwd=folder, env=plain | own | settings, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"{line} failed in {checkout}:\n{done.stderr}")
            return time.perf_counter() - started, done.stdout

        def commands() -> list[float]:
            line = "-m scitool reconstruct raw.mat --mask mask.mat --device cpu --force"
            return [python(checkout, *line.split())[0] for checkout in checkouts]

        def warm(measure: str, **settings: str) -> list[list[float]]:
            script = Path(__file__).with_name("warm_calls.py")
            return [list(map(float, python(each, script, measure, **settings)[1].split())) for each in checkouts]

        python(_ROOT, "-m", "scitool", "simulate", "--snapshots", "1")
        meas, mask, _ = scene(data, SCENES[0])
        np.savez(f"{folder}/capture.npz", meas=meas, mask=mask)
        first = commands()
        later = [statistics.median(each) for each in zip(*(commands() for _ in range(_ROUNDS)), strict=True)]
        busy, one, whole = warm("busy"), warm("gap-tv", **_AVX2_ONLY), warm("gap-tv on all", **_AVX2_ONLY)
    return [
        ["", "6beac09", "ratio", "now", "ratio"],
        ["the first command", f"{first[0]:.1f} s", "1", f"{first[1]:.1f} s", f"{first[1] / first[0]:.2f}"],
        ["a later command", f"{later[0]:.2f} s", "1", f"{later[1]:.2f} s", f"{later[1] / later[0]:.2f}"],
        ["a warm solve beside one busy process, over the same when idle", *_ratios(busy, 0, 2)],
        ["the scikit-image loop over `gap-tv`, with AVX2 only", *_ratios(one, 1, 0)],
        [f"the same for each snapshot, in one call on {len(meas)}", *_ratios(whole, 1, 0)],
    ]


def _ratios(pairs: list[list[float]], time_digits: int, ratio_digits: int) -> list[str]:
    cells = []
    for over, under in pairs:
        cells += f"{1000 * over:.0f} / {1000 * under:.{time_digits}f} ms", f"{over / under:.{ratio_digits}f}"
    return cells
