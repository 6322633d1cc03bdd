"""Profile files, and the built-in ones."""

import tomllib
from pathlib import Path

from scitool.camera.profile import Profile
from scitool.core.errors import ScitoolError
from scitool.io.formats import check_file
from scitool.io.formats.stored import reading
from scitool.io.outputs import check_outputs, staged

_PACKAGE = Path(__file__).parents[1]
# A wheel holds them in the package; a checkout, beside it.
_BUILT_IN_FOLDER = _PACKAGE / "profiles" if (_PACKAGE / "profiles").is_dir() else _PACKAGE.with_name("profiles")
STARTER = Path(__file__).with_name("starter.toml")
_MAX_BYTES = 2**20


def built_ins() -> dict[str, Path]:
    """Return the file of each built-in profile, by name."""
    return {path.stem: path for path in sorted(_BUILT_IN_FOLDER.glob("*.toml"))}


def locate(name: str) -> Path:
    """Return the profile file at this path, or else the built-in one of this name."""
    if Path(name).is_file():
        return Path(name)
    if name.lower() not in built_ins():
        if inside := sorted(Path(name).glob("*.toml")):
            raise ScitoolError(f"{name} is a folder. Name the profile in it, as in {inside[0]}.")
        raise ScitoolError(f"{name} is neither a profile file nor a built-in one: {', '.join(built_ins())}.")
    return built_ins()[name.lower()]


def _text_of(path: Path) -> str:
    with reading(path):
        check_file(path)
        if path.stat().st_size > _MAX_BYTES:
            raise ScitoolError(f"{path} is past the limit of 1 MB for a profile. Name the rig's TOML file.")
        try:
            return path.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise ScitoolError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from None


def load(name: str | None) -> Profile:
    """Load a profile, with its paths made relative to the current folder. No name gives one that states nothing."""
    if name is None:
        return Profile(version=1)
    path = locate(name)
    return read(path).relative_to(path.parent)


def read(path: Path) -> Profile:
    """Read and check a profile file, leaving its paths as they are written."""
    text = _text_of(path)
    slashes = "Write paths with forward slashes, or in single quotes."
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        remedy = slashes if "\\" in text else "Put text in straight quotes, and write decimals with a point."
        raise ScitoolError(f"{path} is not valid TOML: {error}. {remedy}") from None
    profile = Profile.parse(table, str(path))
    for key, file in profile.calibration.model_dump(exclude_none=True).items():
        if not file.isprintable():
            raise ScitoolError(f"{path}: a backslash in calibration.{key} was read as an escape. {slashes}")
    return profile


def to_toml(profile: Profile) -> str:
    """Return the text of a profile's file, without the keys that have their default values."""
    import tomli_w

    return tomli_w.dumps(profile.model_dump(exclude_defaults=True))


def write_starter(output: Path, force: bool) -> None:
    """Write a profile in which every key is explained and commented out."""
    check_outputs([output], [], force)
    with staged(output, force=force) as (scratch,):
        scratch.write_bytes(STARTER.read_bytes())
