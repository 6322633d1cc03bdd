"""Measure scitool, print the tables, and with --write put them in docs/benchmarks.md."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

from benchmarks import depth, long_captures, networks, quality, rig, speed
from benchmarks.measure import Table, hardware, publish

SECTIONS: dict[str, Callable[[Path], Table]] = {
    "scenes": quality.benchmark_scenes,
    "rigs": quality.other_rigs,
    "lab": quality.lab_scenes,
    "white": quality.wrong_white,
    "speed": speed.against_scikit_image,
    "networks": lambda _: networks.on_device("cpu"),
    "memory": speed.memory,
    "calibration": rig.mask_errors,
    "depth": depth.nyu,
    "streaming": long_captures.streaming,
    "workers": long_captures.workers,
}
_TIMED = ("speed", "networks", "memory", "depth", "streaming", "workers")  # Each names its own machine.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"Any of {', '.join(SECTIONS)}. Default: all.")
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="Laid out as docs/benchmarks.md says."
    )
    parser.add_argument("--write", action="store_true", help="Update docs/benchmarks.md.")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}")
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder. Give --data; docs/benchmarks.md says what it holds.")
    warnings.filterwarnings("ignore", ".*left over")
    for name in arguments.sections or SECTIONS:
        table = SECTIONS[name](arguments.data.resolve())
        publish(name, table, footer=hardware() if name in _TIMED else None, write=arguments.write)


if __name__ == "__main__":
    main()
