"""Measure scitool, print the tables, and with --write put them in docs/benchmarks.md."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import (
    depth,
    known_answers,
    long_captures,
    motion,
    networks,
    numbers,
    page,
    quality,
    recording,
    rig,
    speed,
    start,
    survival,
    trust,
)
from benchmarks.measure import DOCS, Table, hardware, publish

SECTIONS: dict[str, Callable[[Path], Table]] = {
    "scenes": quality.benchmark_scenes,
    "recording": recording.quality,
    "masks": quality.mask_families,
    "rigs": quality.other_rigs,
    "lab": quality.lab_scenes,
    "white": quality.wrong_white,
    "speed": speed.every_method,
    "command": speed.whole_command,
    "networks": lambda _: networks.on_device("cpu"),
    "memory": speed.memory,
    "calibration": rig.mask_errors,
    "drift": trust.drift,
    "drift-time": trust.calibration_time,
    "flicker": trust.flicker,
    "uncertainty": trust.uncertainty,
    "known-answers": known_answers.grid,
    "survival": survival.table,
    "traces": numbers.traces,
    "motion": motion.accuracy,
    "false-peaks": motion.false_peaks,
    "motion-time": motion.speed,
    "particles": numbers.particles,
    "watch": page.watch,
    "view": page.view,
    "depth": depth.accuracy,
    "depth-speed": depth.comparison,
    "depth-distances": depth.known_distances,
    "depth-bars": depth.bars,
    "steadiness": depth.steadiness,
    "streaming": long_captures.streaming,
    "workers": long_captures.workers,
}
_AGAINST_EARLIER = {"start": start.against, "recording-cost": recording.cost}
_UNTIMED = (
    "scenes",
    "recording",
    "masks",
    "rigs",
    "lab",
    "white",
    "calibration",
    "drift",
    "flicker",
    "uncertainty",
    "depth",
    "depth-distances",
    "depth-bars",
    "steadiness",
)
_ON_MOTION_PAGE = ("motion", "false-peaks", "motion-time")
_ON_OWN_PAGE = ("known-answers", "survival")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"Any of {', '.join(SECTIONS | _AGAINST_EARLIER)}. Default: all.")
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="Laid out as docs/benchmarks.md says."
    )
    parser.add_argument("--earlier", type=Path, help=f"A checkout of 6beac09, for {' and '.join(_AGAINST_EARLIER)}.")
    parser.add_argument("--write", action="store_true", help="Update docs/benchmarks.md.")
    arguments = parser.parse_args()
    sections = dict(SECTIONS)
    if arguments.earlier and (arguments.earlier / "scitool").is_dir():
        sections |= {name: partial(each, earlier=arguments.earlier) for name, each in _AGAINST_EARLIER.items()}
    elif arguments.earlier or set(arguments.sections) & set(_AGAINST_EARLIER):
        parser.error("give --earlier with a folder that holds a checkout of commit 6beac09")
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"there is no section {unknown.pop()}")
    if not arguments.data.is_dir() and set(arguments.sections or SECTIONS) - set(_ON_OWN_PAGE):
        parser.error(f"{arguments.data} is not a folder. Give --data; docs/benchmarks.md says what it holds.")
    warnings.filterwarnings("ignore", ".*left over")
    for name in arguments.sections or sections:
        table = sections[name](arguments.data.resolve())
        if name in _ON_OWN_PAGE:
            publish(name, table, footer=None, write=arguments.write, page="keeps-and-loses.md")
        elif name in _ON_MOTION_PAGE:
            publish(name, table, hardware() if name == "motion-time" else None, arguments.write, page="motion.md")
        else:
            publish(name, table, footer=None if name in _UNTIMED else hardware(), write=arguments.write)
        if name == "survival" and arguments.write:
            survival.write_plots(DOCS)


if __name__ == "__main__":
    main()
