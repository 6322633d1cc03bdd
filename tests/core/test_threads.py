"""Threads, and forks. Each test has a process of its own, since the suite's run on one thread."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

_START = f"""
import sys
sys.path.append({str(Path(__file__).parents[1])!r})
import multiprocessing, os, torch, scitool
from scenes import capture
meas, mask, _ = capture(snapshots=1, size=(96, 96))
def solve(method):
    return scitool.reconstruct(meas, mask, method, device="cpu")
"""


def run(script, **settings):
    plain = {
        name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "GOMP_", "KMP_BLOCK", "MKL_"))
    }
    environment = plain | {"NUMBA_NUM_THREADS": "3"} | settings
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment, timeout=600)
    assert not done.returncode, done.stderr
    return done.stdout.strip()


@pytest.mark.skipif(sys.platform != "linux", reason="Only on Linux do pools fork.")
def test_a_forked_pool_works_after_a_solve_and_threads_change_only_the_rounding():
    run(
        _START
        + """
import signal
methods = ["unrolled", "gap-tv"]
torch.set_num_threads(3)
expected = list(map(solve, methods))
with multiprocessing.get_context("fork").Pool(2, signal.alarm, [300]) as pool:
    found = pool.map_async(solve, methods).get(300)
torch.set_num_threads(1)
for results in (found, map(solve, methods)):
    learned, plain = (abs(own - other).max() for own, other in zip(results, expected))
    # On some processors, PyTorch's matrix product adds in another order on more threads.
    assert learned < 0.05 and plain == 0, (learned, plain)
"""
    )


@pytest.mark.parametrize(
    ("chosen", "expected"), [({}, "10000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "active"}, "None")]
)
def test_openmp_spins_briefly_unless_the_user_has_chosen(chosen, expected):
    assert run("import os, scitool; print(os.environ.get('GOMP_SPINCOUNT'))", **chosen) == expected
