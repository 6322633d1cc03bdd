"""Options that several commands share."""

import math
from typing import Annotated

import typer

from scitool.errors import ScitoolError


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("give a number above 0.")
    return value


def not_negative(value: float | None) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise typer.BadParameter("give a number, 0 or above.")
    return value


Force = Annotated[bool, typer.Option("--force", help="Replace outputs that already exist.")]
Seed = Annotated[int, typer.Option(min=0, max=2**63 - 1, metavar="N", help="Seed for everything random.")]
Device = Annotated[str, typer.Option(metavar="D", help="auto, cpu, cuda or cuda:N.")]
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
    typer.Option(min=1, metavar="P", help="The modulator cycles through P patterns, and each snapshot takes the next B."),
]
ProfileName = Annotated[
    str | None, typer.Option("--profile", metavar="P", help="A hardware profile: a TOML file or a built-in name.")
]


def numbers(text: str, separator: str, count: int, flag: str, form: str) -> list[int]:
    """Whole numbers typed as in `form`."""
    parts = [part.strip() for part in text.lower().split(separator)]
    if len(parts) != count or not all(part.isdecimal() and len(part) < 10 for part in parts):
        raise ScitoolError(f"{flag} cannot be {text!r}. Give whole numbers, as {form}.")
    return [int(part) for part in parts]
