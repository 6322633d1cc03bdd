"""Options that several commands share."""

import math
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from scitool.core.errors import ScitoolError

if TYPE_CHECKING:
    from scitool.camera.profile import Profile


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("give a number above 0.")
    return value


def not_negative(value: float | None) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise typer.BadParameter("give a number, 0 or above.")
    return value


class DepthProtocol(StrEnum):
    NYU = "nyu"
    KITTI = "kitti"


Force = Annotated[bool, typer.Option("--force", help="Replace outputs that already exist.")]
Seed = Annotated[int, typer.Option(min=0, max=2**63 - 1, metavar="N", help="Seed for everything random.")]
Device = Annotated[str, typer.Option(metavar="D", help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[str, typer.Option(metavar="P", help="auto, for half precision where that is faster, or float32.")]
Mask = Annotated[str | None, typer.Option(metavar="FILE", help="The mask. Default: the profile's, or the one in RAW.")]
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


def rig(
    profile: str | None,
    *,
    mask: str | None = None,
    bayer: str | None = None,
    frames: int | None = None,
    first_pattern: int | None = None,
    sequence_length: int | None = None,
    select: list[str] | None = None,
) -> "Profile":
    """The profile, with the flags in place of its values."""
    from scitool.camera.bayer import parse_order
    from scitool.io import profiles

    return profiles.load(profile).overridden(
        sensor={"bayer": parse_order(bayer) if bayer else None, "select": _selection(select) if select else None},
        coding={"frames": frames, "first_pattern": first_pattern, "sequence_length": sequence_length},
        calibration={"mask": mask},
    )


def _selection(texts: list[str]) -> dict[str, int]:
    from scitool.camera.profile import axis_letter

    pairs = [each.partition("=") for text in texts for each in text.split(",")]
    if not all(number.strip().isdecimal() for *_, number in pairs):
        raise ScitoolError(f"--select cannot be {' '.join(texts)!r}. Give an axis and a number from 0, as in C=1.")
    return {axis_letter(axis): int(number) for axis, _, number in pairs}


def size(text: str | None) -> tuple[int, int] | None:
    """WxH -> (rows, columns)."""
    if text is None:
        return None
    width, height = numbers(text, "x", 2, "--size", "WIDTHxHEIGHT")
    if min(width, height) < 4:
        raise ScitoolError(f"--size cannot be {text}. Give at least 4 pixels a side.")
    return height, width


def numbers(text: str, separator: str, count: int, flag: str, form: str) -> list[int]:
    """Whole numbers typed as in `form`."""
    parts = [part.strip() for part in text.lower().split(separator)]
    if len(parts) != count or not all(part.isdecimal() and len(part) < 10 for part in parts):
        raise ScitoolError(f"{flag} cannot be {text!r}. Give whole numbers, as {form}.")
    return [int(part) for part in parts]
