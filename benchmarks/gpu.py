"""All that needs a GPU, in one command: the CUDA tests, then every GPU figure. It needs no data and no download."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import torch

from benchmarks import networks
from benchmarks.measure import hardware, publish

_CHECKOUT = Path(__file__).parents[1]
_REHEARSAL_SIDE = 32
_KERNEL_TESTS = "tests/kernels/test_triton.py"  # On a CPU, the usual suite has already interpreted these.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="Take the same steps on the CPU, at a tiny size.")
    parser.add_argument("--write", action="store_true", help="Update docs/benchmarks.md.")
    arguments = parser.parse_args()
    if not (arguments.rehearse or torch.cuda.is_available()):
        parser.error("PyTorch sees no CUDA device. Use --rehearse to try the command without one.")
    # In one process, and first, so that a failing figure cannot cost their verdicts. Nor can they cost the figures.
    files = ["tests/test_cuda.py"] if arguments.rehearse else ["tests/test_cuda.py", _KERNEL_TESTS]
    pytest = [sys.executable, "-m", "pytest", *files, "-o", "addopts=-ra", "--tb=short", "-q"]
    tests = subprocess.run(pytest, cwd=_CHECKOUT, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    table = networks.on_device("cpu", _REHEARSAL_SIDE, rounds=1) if arguments.rehearse else networks.on_device("cuda")
    publish("gpu", table, footer=hardware(), write=arguments.write and not arguments.rehearse)
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main()
