"""scitool 0.1.0 as a baseline, taken from this checkout's history and kept warm in a process of its own."""

import io
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from scitool.core.arrays import Floats

_COMMIT = "7272c37"
_SOLVE_ON_REQUEST = """
import sys, numpy, scitool
assert scitool.__version__ == "0.1.0"
capture = dict(numpy.load("capture.npz"))
for _ in sys.stdin:
    scitool.reconstruct(capture["meas"], capture["mask"], device="cpu", bayer=sys.argv[1] or None)
    print(flush=True)
"""


@contextmanager
def default_of_first_release(meas: Floats, mask: Floats, bayer: str | None = None) -> Iterator[Callable[[], None]]:
    archive = subprocess.check_output(
        ["git", "archive", "--format=zip", _COMMIT, "scitool"], cwd=Path(__file__).parents[1]
    )
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
        np.savez(Path(folder, "capture.npz"), meas=meas, mask=mask)
        command = [sys.executable, "-c", _SOLVE_ON_REQUEST, bayer or ""]
        with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

            def solve() -> None:
                assert process.stdin and process.stdout
                print(file=process.stdin, flush=True)
                if not process.stdout.readline():
                    raise RuntimeError("scitool 0.1.0 failed.")

            yield solve
