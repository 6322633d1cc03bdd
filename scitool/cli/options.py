"""Single flags that several commands share, and the parsing of their values. `flag_groups` has whole groups."""

import math
import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scitool.core.errors import ScitoolError

if TYPE_CHECKING:
    from scitool.camera.profile import Profile


def positive(value: float | None) -> float | None:
    """Refuse a flag's value unless it is a finite number above 0."""
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("give a number above 0.")
    return value


def not_negative(value: float | None) -> float | None:
    """Refuse a flag's value unless it is a finite number, 0 or above."""
    if value is not None and not 0 <= value < math.inf:
        raise typer.BadParameter("give a number, 0 or above.")
    return value


def share(value: float | None) -> float | None:
    """Refuse a flag's value unless it lies between 0 and 1."""
    if value is not None and not 0 < value < 1:
        raise typer.BadParameter("give a number above 0 and below 1.")
    return value


class MaskKind(StrEnum):
    """A seeded mask belongs to one of these families."""

    BINARY = "binary"
    SHIFTED = "shifted"
    GRAY = "gray"
    CONSTANT = "constant"
    RUN = "run"
    HADAMARD = "hadamard"


class Scene(StrEnum):
    """A generated scene is one of these."""

    DEFAULT = "default"
    PARTICLES = "particles"
    FLASH = "flash"
    CELLS = "cells"
    VIBRATION = "vibration"


class DepthProtocol(StrEnum):
    """A protocol names the data set whose rules are used to score depth."""

    NYU = "nyu"
    KITTI = "kitti"


Force = Annotated[bool, typer.Option("--force", help="Replace outputs that already exist.")]
OutputFolder = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The folder to write in.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
Markdown = Annotated[bool, typer.Option("--markdown", help="Print a Markdown table.")]
Latex = Annotated[bool, typer.Option("--latex", help="Print a LaTeX tabular.")]
Seed = Annotated[int, typer.Option(min=0, max=2**63 - 1, metavar="N", help="Seed for everything random.")]
Source = Annotated[
    str | None,
    typer.Argument(metavar="SOURCE", help="A video, a folder of images or an array file. Default: a generated scene."),
]
SceneName = Annotated[
    Scene | None,
    typer.Option(
        "--scene",
        case_sensitive=False,
        metavar="NAME",
        help="The generated scene: default, particles, flash, cells or vibration.",
    ),
]
MaskFamily = Annotated[
    MaskKind | None,
    typer.Option(
        "--mask-kind",
        case_sensitive=False,
        metavar="KIND",
        help="binary (independent patterns, the default), shifted (a row per frame), gray (blurred), or with the same "
        "light at every pixel: constant (k random frames), run (k adjacent frames) or hadamard.",
    ),
]
Density = Annotated[
    float | None, typer.Option(callback=share, metavar="D", help="The share of the mask that is open. Default: 0.5.")
]
Device = Annotated[str, typer.Option(metavar="D", help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[str, typer.Option(metavar="P", help="auto, for fewer bits where that is faster, or float32.")]
Mask = Annotated[
    str | None, typer.Option(metavar="FILE", help="The mask. Default: the profile's, or the capture's own.")
]
Bayer = Annotated[
    str | None,
    typer.Option(metavar="RGGB", help="A colour sensor's 2x2 cell, from the top-left pixel: RGGB, BGGR, GRBG or GBRG."),
]
FrameCount = Annotated[
    int | None,
    typer.Option("--frames", min=1, metavar="B", help="Frames per snapshot. Default: all of the mask's patterns."),
]
FirstPattern = Annotated[
    int | None, typer.Option(min=0, metavar="K", help="The first pattern that was used in a longer mask file, from 0.")
]
SequenceLength = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="P", help="The modulator cycles through P patterns, and each snapshot takes the next B."
    ),
]
Select = Annotated[
    list[str] | None,
    typer.Option(metavar="AXIS=N", help="In a hyperstack, one channel (C), slice (Z) or position (P), from 0."),
]
ProfileName = Annotated[
    str | None, typer.Option("--profile", metavar="P", help="A hardware profile: a TOML file or a built-in name.")
]
Snapshots = Annotated[str | None, typer.Option(metavar="A:B", help="Only snapshots A to B-1, counted from 0.")]
Port = Annotated[
    int | None, typer.Option(min=0, max=65535, metavar="N", help="The page's port. Default: 8765, or else a free one.")
]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")]
Uncertainty = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Also write a standard deviation for each pixel. It takes five solves."),
]
Positions = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write each spot's frame, x, y and mass, as CSV.")
]


def rig(
    profile: str | None,
    *,
    mask: str | None = None,
    bayer: str | None = None,
    frames: int | None = None,
    first_pattern: int | None = None,
    sequence_length: int | None = None,
    select: list[str] | None = None,
    roi: str | None = None,
    dark: str | None = None,
    flat: str | None = None,
    white_level: int | None = None,
) -> "Profile":
    """Load a hardware profile, and put the flags that were given in place of its values."""
    from scitool.camera.bayer import parse_order
    from scitool.io import profiles

    return profiles.load(profile).overridden(
        sensor={
            "bayer": parse_order(bayer) if bayer else None,
            "select": _selection(select) if select else None,
            "roi": roi and numbers(roi, ",", 4, "--roi", "X,Y,W,H"),
            "white_level": white_level,
        },
        coding={"frames": frames, "first_pattern": first_pattern, "sequence_length": sequence_length},
        calibration={"mask": mask, "dark": dark, "flat": flat},
    )


def _selection(texts: list[str]) -> dict[str, int]:
    from scitool.camera.profile import axis_letter

    pairs = [each.partition("=") for text in texts for each in text.split(",")]
    if not all(number.strip().isdecimal() for *_, number in pairs):
        raise ScitoolError(f"--select cannot be {' '.join(texts)!r}. Give an axis and a number from 0, as in C=1.")
    return {axis_letter(axis): int(number) for axis, _, number in pairs}


def size(text: str | None) -> tuple[int, int] | None:
    """Parse WIDTHxHEIGHT, and return (rows, columns)."""
    if text is None:
        return None
    width, height = numbers(text, "x", 2, "--size", "WIDTHxHEIGHT")
    if min(width, height) < 4:
        raise ScitoolError(f"--size cannot be {text}. Give at least 4 pixels a side.")
    return height, width


def numbers(text: str, separator: str, count: int, flag: str, form: str) -> list[int]:
    """Parse `count` whole numbers. `flag` and `form` tell the user what was expected."""
    parts = [part.strip() for part in text.lower().split(separator)]
    if len(parts) != count or not all(part.isdecimal() and len(part) < 10 for part in parts):
        raise ScitoolError(f"{flag} cannot be {text!r}. Give whole numbers, as {form}.")
    return [int(part) for part in parts]


def span(text: str | None, flag: str = "--snapshots", with_step: bool = False) -> slice:
    """Parse A:B, or A:B:STEP, as a slice. No text means everything."""
    step = r"(?::\s*([1-9]\d{0,8})?\s*)?" if with_step else ""
    match = re.fullmatch(rf"\s*(-?\d{{1,9}})?\s*:\s*(-?\d{{1,9}})?\s*{step}", ":" if text is None else text)
    if not match:
        raise ScitoolError(f"{flag} cannot be {text!r}. Give a rising range as in Python: 0:1 is the first alone.")
    return slice(*(int(end) if end else None for end in match.groups()))
