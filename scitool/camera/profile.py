"""The hardware profile: what scitool knows of a rig. docs/profiles.md describes each key."""

import difflib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from scitool.camera.bayer import parse_order
from scitool.camera.pixel_formats import PIXEL_FORMATS, PixelFormat
from scitool.core import limits
from scitool.core.arrays import AXIS_NAMES
from scitool.core.errors import ScitoolError

FORMAT_VERSION = 1


def _pixel_format_name(text: str) -> str:
    if text.strip().lower() not in PIXEL_FORMATS:
        raise ValueError(
            f"{text!r} is not a known pixel format. Use Mono, BayerRG, BayerBG, BayerGR or BayerGB, followed by "
            "8, 10, 12, 14, 16, 10p, 12p, 10Packed or 12Packed."
        )
    return PIXEL_FORMATS[text.strip().lower()].name


def axis_letter(name: str) -> str:
    """Return the letter of an axis that was given by name or letter. One that a file does not name keeps its number."""
    letters = {word.upper(): letter for letter, word in AXIS_NAMES.items()} | {"R": "P"}
    letter = letters.get(name.strip().upper(), name.strip().upper())
    if letter not in AXIS_NAMES and not letter.isdecimal():
        known = ", ".join(f"{letter} or {word}" for letter, word in AXIS_NAMES.items())
        raise ScitoolError(f"{name!r} is not an axis. Use {known}, or the number of an unnamed one.")
    return letter


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


Whole = Annotated[int, BeforeValidator(_whole), Field(ge=0)]
Side = Annotated[int, BeforeValidator(_whole), Field(ge=1, le=limits.MAX_SIDE)]
Count = Annotated[int, BeforeValidator(_whole), Field(ge=1)]
Positive = Annotated[float, Field(gt=0, le=1e12)]
NotNegative = Annotated[float, Field(ge=0, le=1e12)]
FileName = Annotated[str, Field(min_length=1), AfterValidator(lambda text: text.replace("\\", "/"))]
MaskKind = Annotated[
    Literal["binary", "shifted", "gray", "constant", "run", "hadamard"],
    BeforeValidator(lambda text: text.lower() if isinstance(text, str) else text),
]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _fold_case(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        folded = {key.lower(): value for key, value in table.items()}
        if len(folded) < len(table):
            keys = [key.lower() for key in table]
            raise ValueError(f"{max(keys, key=keys.count)} is given twice, in different letter case. Keep one.")
        return folded


class Sensor(_Section):
    """The [sensor] section describes the camera's size, pixel format, levels and noise."""

    width: Side | None = None
    height: Side | None = None
    pixel_format: Annotated[str, AfterValidator(_pixel_format_name)] | None = None
    bayer: Annotated[str, AfterValidator(parse_order)] | None = None
    black_level: NotNegative = 0
    white_level: Positive | None = None
    gain: Positive | None = None
    read_noise: NotNegative = 0
    full_well: Positive | None = None
    roi: Annotated[list[Whole], Field(min_length=4, max_length=4)] | None = None
    pixel_size_um: Positive | None = None
    select: dict[Annotated[str, AfterValidator(axis_letter)], Whole] = {}

    @property
    def size(self) -> tuple[int, int] | None:
        """Return the height and width, if they are given."""
        return (self.height, self.width) if self.height and self.width else None

    @property
    def region_size(self) -> tuple[int, int] | None:
        """Return the height and width of the region of interest, if there is one."""
        return (self.roi[3], self.roi[2]) if self.roi else None

    @property
    def packing(self) -> PixelFormat | None:
        """Return the pixel format, if it is given."""
        return PIXEL_FORMATS[self.pixel_format.lower()] if self.pixel_format else None

    @property
    def order(self) -> str | None:
        """Return the Bayer order, or None for a gray sensor."""
        return self.bayer or (self.packing.bayer if self.packing else None)

    @property
    def saturation(self) -> float | None:
        """Return the raw value at which pixels clip, if it is known."""
        return self.white_level or (self.packing.max_value if self.packing else None)

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if (self.width is None) != (self.height is None):
            raise ValueError("width and height go together. Give both.")
        if self.packing and self.bayer and self.packing.bayer != self.bayer:
            raise ValueError(
                f"pixel_format {self.pixel_format} is {self.packing.bayer or 'gray'}, but bayer is {self.bayer}. "
                f"Remove bayer, or use a pixel_format that starts with Bayer{self.bayer[:2]}."
            )
        if self.packing and self.white_level and self.white_level > self.packing.max_value:
            raise ValueError(
                f"white_level is more than {self.pixel_format} holds. Use {self.packing.max_value} or less."
            )
        if self.saturation and self.black_level >= self.saturation:
            raise ValueError(f"black_level is not below the white level, {self.saturation:g}. Lower it.")
        if self.roi:
            check_region(self.roi, self.size or (limits.MAX_SIDE, limits.MAX_SIDE), "roi")
        return self


def check_region(roi: list[int], size: tuple[int, int], subject: str) -> None:
    """Refuse a region, given as x, y, width and height, that is empty or not inside a frame of this size."""
    x, y, width, height = roi
    if min(x, y) < 0 or min(width, height) < 1 or x + width > size[1] or y + height > size[0]:
        raise ScitoolError(
            f"{subject} {x},{y},{width},{height} is empty or outside the sensor, which is {size[1]} wide and "
            f"{size[0]} high. Give x, y, width and height of a region inside it."
        )


class Coding(_Section):
    """The [coding] section tells which patterns each snapshot uses, and when it is exposed."""

    frames: Annotated[Count, Field(le=limits.MAX_FRAMES_PER_SNAPSHOT)] | None = None
    first_pattern: Whole = 0
    sequence_length: Count | None = None
    mask_kind: MaskKind = "binary"
    exposure_ms: Positive | None = None
    period_ms: Positive | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.period_ms and self.period_ms < (self.exposure_ms or 0):
            raise ValueError(
                "period_ms is shorter than exposure_ms. Give the time from one snapshot's start to the next."
            )
        if self.period_ms and not self.exposure_ms:
            raise ValueError("period_ms needs exposure_ms to give frame times. Add it.")
        return self

    def frame_times_ms(self, snapshots: range, frames: int) -> list[float] | None:
        """Return the middle of each frame, in milliseconds from the start of the first exposure."""
        if not self.exposure_ms:
            return None
        period, step = self.period_ms or self.exposure_ms, self.exposure_ms / frames
        return [round(k * period + (b + 0.5) * step, 9) for k in snapshots for b in range(frames)]


class Calibration(_Section):
    """The [calibration] section names the files of the mask, the dark frame and the flat field."""

    mask: FileName | None = None
    dark: FileName | None = None
    flat: FileName | None = None


class Lens(_Section):
    """The [lens] section holds what depth estimation needs to know."""

    focal_length_px: Positive | None = None


_SECTIONS: dict[str, type[_Section]] = {"sensor": Sensor, "coding": Coding, "calibration": Calibration, "lens": Lens}


class Profile(_Section):
    """A profile is all that a user has stated about a rig."""

    version: Annotated[Count, Field(le=FORMAT_VERSION)]
    name: str = ""
    description: str = ""
    sensor: Sensor = Sensor()
    coding: Coding = Coding()
    calibration: Calibration = Calibration()
    lens: Lens = Lens()

    @classmethod
    def parse(cls, table: dict[str, Any], subject: str) -> "Profile":
        """Make a profile from a TOML table, or explain its first mistake. `subject` names the file."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            raise ScitoolError(f"{subject}: {_explain(error.errors()[0])}") from None

    def overridden(self, **sections: dict[str, Any]) -> "Profile":
        """Return the profile with each value that is not None in place of its own, as a flag does."""
        changed = {
            name: getattr(self, name).model_copy(
                update={key: value for key, value in values.items() if value is not None}
            )
            for name, values in sections.items()
        }
        return self.model_copy(update=changed)

    def stated(self) -> dict[str, Any]:
        """Return what a result's record keeps of the profile. The calibration files are listed among its inputs."""
        return self.model_dump(exclude_defaults=True, exclude={"calibration"})

    def calibration_files(self) -> dict[str, str]:
        """Return the calibration files that are named, by role."""
        return self.calibration.model_dump(exclude_none=True)

    def relative_to(self, folder: Path) -> "Profile":
        """Return the profile with its files' names taken as relative to this folder."""
        files = self.calibration_files()
        return self.overridden(calibration={key: str(folder / name) for key, name in files.items()})


def _explain(fault: Any) -> str:
    key = ".".join(part for part in fault["loc"] if isinstance(part, str))
    if fault["type"] == "extra_forbidden":
        return f"unknown key {key}. {_nearest_key(fault['loc'])}"
    if fault["type"] == "missing":
        return f"version is missing. Make `version = {FORMAT_VERSION}` the first line."
    if key == "version" and fault["type"] == "less_than_equal":
        return f"version {fault['input']} is newer than this scitool reads ({FORMAT_VERSION}). Upgrade scitool."
    if fault["type"] == "value_error":
        return f"{key or 'top level'}: {fault['ctx']['error']}"
    remedies = {
        "int_type": "Write a whole number, without quotes",
        "float_type": "Write a number, without quotes or a unit",
        "string_type": "Write text in quotes",
        "model_type": f"Write [{key}] on a line of its own, with its keys below it",
    }
    remedy = remedies.get(fault["type"], fault["msg"].replace("Input", "It"))
    if key == "sensor.roi":
        remedy = "Write four whole numbers, as in [x, y, width, height]"
    return f"{key} cannot be {fault['input']!r}. {remedy}."


def _nearest_key(location: tuple[str, ...]) -> str:
    homes = dict.fromkeys(Profile.model_fields, "") | {
        key: name for name, section in _SECTIONS.items() for key in section.model_fields
    }
    nearest = difflib.get_close_matches(location[-1], homes, n=1, cutoff=0.55)
    if not nearest:
        return f"The keys there are {', '.join(_SECTIONS.get(location[0], Profile).model_fields)}."
    home = homes[nearest[0]]
    return f"Did you mean {nearest[0]}, {f'under [{home}]' if home else 'at the top level'}?"
