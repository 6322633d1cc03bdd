"""Memory and time at ten times the length, and with a second worker."""

import tempfile
from pathlib import Path

from benchmarks.measure import Table, command

_SNAPSHOTS = 20
_COMMANDS = {
    "simulate": "simulate --format h5 --snapshots {snapshots}",
    "reconstruct": "reconstruct raw.h5 --mask mask.h5 --method gap-tv",
    "eval": "eval",
    "export": "export raw.gap-tv.tif truth.h5 -o both.mp4",
    "depth": "depth clip/truth.h5 --movie",
}


def streaming(_: Path) -> Table:
    runs = []
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            command(f"simulate --format h5 --snapshots {2 * times} -o clip", folder=folder)
            runs.append(
                [command(line.format(snapshots=times * _SNAPSHOTS), folder=folder) for line in _COMMANDS.values()]
            )
    return [
        ["command", "short: s", "short: peak MB", "ten times as long: time", "ten times as long: memory"],
        *(
            [
                f"`{name}`",
                f"{short.seconds:.1f}",
                f"{short.megabytes:.0f}",
                f"x{long.seconds / short.seconds:.1f}",
                f"x{long.megabytes / short.megabytes:.2f}",
            ]
            for name, short, long in zip(_COMMANDS, *runs, strict=True)
        ),
    ]


def workers(_: Path) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        command("simulate --format h5 --snapshots 100", folder=folder)
        one, two = (
            command(
                f"reconstruct raw.h5 --mask mask.h5 --device cpu --workers {count} -o {count}.h5",
                folder=folder,
                threads=1,
            ).seconds
            for count in (1, 2)
        )
    return [["one worker, s", "two workers, s", "times as fast"], [f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}"]]
