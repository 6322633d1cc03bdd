"""A run that is slow enough to interrupt."""

import time
from pathlib import Path

SLOW = "reconstruct c.npz --method gap-tv --iterations 2500 -o out.npy"


def wait_for_progress(process):
    while not any(path.stat().st_size for path in Path().glob(".*/entries")):
        assert process.poll() is None, process.communicate()
        time.sleep(0.005)
