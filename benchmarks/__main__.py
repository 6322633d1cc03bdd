"""Measure scitool, print the tables, and with --write put them in docs/benchmarks.md."""

import argparse
import re
import warnings
from collections.abc import Callable
from pathlib import Path

from benchmarks import depth, long_captures, quality, rig, speed
from benchmarks.measure import Table, hardware

SECTIONS: dict[str, Callable[[Path], Table]] = {
    "scenes": quality.benchmark_scenes,
    "rigs": quality.other_rigs,
    "fine-tuning": quality.fine_tuning,
    "speed": speed.against_scikit_image,
    "stformer": speed.stformer,
    "memory": speed.memory,
    "calibration": rig.mask_errors,
    "depth": depth.nyu,
    "streaming": long_captures.streaming,
    "workers": long_captures.workers,
}
_TIMED = ("speed", "stformer", "memory", "depth", "streaming", "workers")  # Each names its own machine.
_PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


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
        header, *rows = SECTIONS[name](arguments.data.resolve())
        table = "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
        print(f"{name}\n{table}", flush=True)
        if arguments.write:
            _fill(name, f"{table}\n{hardware()}\n" if name in _TIMED else table)
    print(hardware())


def _fill(name: str, text: str) -> None:
    pattern = f"(<!-- {name} -->\n).*?(<!-- end -->)"
    _PAGE.write_text(
        re.sub(pattern, lambda found: f"{found[1]}{text}\n{found[2]}", _PAGE.read_text("utf-8"), flags=re.S), "utf-8"
    )


if __name__ == "__main__":
    main()
