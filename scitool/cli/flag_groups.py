"""The groups of flags that several commands share. To add a flag to all of those commands, add a field here.

A command takes a group as one parameter, and `with_flag_groups` shows Typer the group's fields in its place.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scitool.cli import options

if TYPE_CHECKING:
    from scitool.camera.profile import Profile
    from scitool.pipeline.settings import Settings


Peak = Annotated[
    float | None,
    typer.Option(metavar="V", help="The scene's white, which the shipped weights ignore. Default: estimated."),
]


@dataclass(frozen=True, kw_only=True)
class RigFlags:
    """These flags describe the camera. Each one replaces a value of the hardware profile."""

    mask: options.Mask = None
    profile: options.ProfileName = None
    bayer: options.Bayer = None
    frames: options.FrameCount = None
    first_pattern: options.FirstPattern = None
    sequence_length: options.SequenceLength = None
    select: options.Select = None
    roi: Annotated[str | None, typer.Option(metavar="X,Y,W,H", help="Use only this region, in pixels.")] = None
    dark: Annotated[str | None, typer.Option(metavar="FILE", help="A dark frame to subtract.")] = None
    flat: Annotated[
        str | None, typer.Option(metavar="FILE", help="A flat field to divide by: dark-subtracted, and near 1.")
    ] = None
    white_level: Annotated[
        int | None, typer.Option(min=1, metavar="DN", help="Raw values from here up are saturated, and left out.")
    ] = None

    def load_profile(self) -> "Profile":
        """Return the hardware profile, with the flags in place of its values."""
        return options.rig(**vars(self))


@dataclass(frozen=True, kw_only=True)
class CorrectionFlags:
    """These flags say how the rig is corrected, for every command that reads a capture."""

    align: Annotated[
        bool | None,
        typer.Option(
            "--align/--no-align",
            help="The rig's drift is corrected by default. --align searches harder, and --no-align leaves it.",
        ),
    ] = None
    deflicker: Annotated[bool, typer.Option("--deflicker", help="Take out any gain that a whole frame has.")] = False

    def settings(self, **more: Any) -> "Settings":
        """Return the pipeline's settings. Each flag, and each of `more`, goes to the setting of the same name."""
        from scitool.methods.method import MethodOptions
        from scitool.pipeline.settings import Settings

        given = vars(self) | more
        for_method = {name: given.pop(name) for name in inspect.signature(MethodOptions).parameters if name in given}
        return Settings(method_options=MethodOptions(**for_method), **given)


@dataclass(frozen=True, kw_only=True)
class SolverFlags(CorrectionFlags):
    """These flags add what any method may be told, for every command that solves."""

    noise: Annotated[
        float | None,
        typer.Option(
            metavar="V", help="The noise's standard deviation, in the measurement's units. Default: estimated."
        ),
    ] = None
    effort: Annotated[str, typer.Option(metavar="E", help="fast, standard or best, for the learned methods.")] = (
        "standard"
    )
    separate: Annotated[
        bool, typer.Option("--separate", help="Solve each snapshot alone, without help from its neighbours.")
    ] = False
    precision: options.Precision = "auto"
    device: options.Device = "auto"


@dataclass(frozen=True, kw_only=True)
class MethodFlags(SolverFlags):
    """These flags add the choice of one method, and that method's own settings."""

    method: Annotated[
        str,
        typer.Option(
            metavar="M",
            help="auto, gap-tv, unrolled, stformer, sparse, or your own: FILE.py:FUNCTION or MODULE:FUNCTION.",
        ),
    ] = "auto"
    weights: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="From `scitool train`, a published STFormer file, or stformer-base to fetch one."
        ),
    ] = None
    iterations: Annotated[
        int | None, typer.Option(metavar="N", help="GAP-TV's iterations. Default: 16, or 48 for a blurred mask.")
    ] = None
    tv_weight: Annotated[float | None, typer.Option(metavar="W", help="GAP-TV's smoothing. Default: 0.17.")] = None

    @property
    def takes_default(self) -> bool:
        """Whether the flags leave the method to scitool, which then picks a network."""
        return self.method == "auto" and self.iterations is None and self.tv_weight is None


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Return the command with each parameter that is a group of flags replaced by that group's fields."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [each for name, each in own.items() if name not in groups]
    flat += [each for fields in members.values() for each in fields.values()]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in members[name]})
        command(**values)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in flat}
    return run
