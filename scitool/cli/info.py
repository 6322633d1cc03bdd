"""The `scitool info` command."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from scitool.cli import options
from scitool.cli.console import print_table, report


def info(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A capture, a mask, a result, a folder of images, or weights.")
    ],
    profile: options.ProfileName = None,
    select: options.Select = None,
    as_json: options.Json = False,
) -> None:
    """Show what a file holds, and how scitool would read it.

    For a result, also show how it was made.
    """
    from scitool.workflows.info import describe

    about = describe(file, options.rig(profile, select=select).sensor)
    if as_json:
        print(json.dumps(about, indent=2))
        return
    report(f"{about['file']}: {about['format']}")
    if about["arrays"]:
        header = ("name", "shape", "type", "range", "role", "read as")
        print_table(header, map(_row, about["arrays"]), len(header))
    for array in about["arrays"]:
        if array.get("note"):
            report(array["note"])
    for name, value in _flattened({**about["stated"], **about["texts"], **about["record"]}):
        report(f"{name}: {value}")


def _row(array: dict[str, Any]) -> list[str]:
    span = "" if array.get("min") is None else f"{array['min']:.6g} to {array['max']:.6g}"
    if array.get("sampled"):
        span += " (sampled)"
    if array.get("not_finite"):
        span += f" ({array['not_finite']} NaN or infinite)"
    count, height, width, *colour = array.get("read_as", (0, 0, 0))
    reading = f"{count} of {width} wide, {height} high" if count else ""
    if colour:
        reading += ", RGB"
    return [
        array["name"] or "-",
        "x".join(map(str, array["shape"])),
        array["type"],
        span,
        array["role"] or "-",
        reading,
    ]


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, list) and len(value) > 8:
            yield prefix + key, f"{value[0]}, {value[1]}, ... {value[-1]} ({len(value)} values)"
        elif value not in (None, ""):
            yield prefix + key, value
