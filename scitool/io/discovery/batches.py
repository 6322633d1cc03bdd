"""Which captures a command line names, and a distinct name for the output of each."""

from collections import Counter
from pathlib import Path

from scitool.camera.profile import Profile
from scitool.core.errors import ScitoolError
from scitool.io import formats
from scitool.io.discovery.roles import role_by_name
from scitool.io.discovery.source import Source
from scitool.io.formats import images

CALIBRATION_STEMS = ("mask", "patterns", "dark", "flat", "all_on")


def captures_named(specs: list[str], profile: Profile) -> dict[str, str]:
    """Each capture, and the stem of its output."""
    calibration = {formats.split_spec(each)[0].resolve() for each in profile.calibration.model_dump().values() if each}
    found = [
        each for spec in specs for each in (_in_folder(Path(spec), calibration) if Path(spec).is_dir() else [spec])
    ]
    return distinct_stems(list(dict.fromkeys(found)))


def distinct_stems(specs: list[str]) -> dict[str, str]:
    """Where stems clash, even by letter case, the ending is added, and then a number."""
    paths = {spec: formats.split_spec(spec)[0] for spec in specs}
    stems = {spec: path.resolve().name if path.is_dir() else path.stem for spec, path in paths.items()}
    counts = Counter(stem.casefold() for stem in stems.values())
    used = {stem for stem, count in counts.items() if count == 1}
    for spec, stem in stems.items():
        if counts[stem.casefold()] > 1:
            name, number = paths[spec].name, 1
            while name.casefold() in used:
                name = f"{paths[spec].name}-{(number := number + 1)}"
            used.add(name.casefold())
            stems[spec] = name
    return stems


def _in_folder(folder: Path, calibration: set[Path]) -> list[str]:
    """A folder of single images is one capture. Otherwise each file is, except results and calibration files."""
    files = [path for path in images.listing(folder) if path.suffix.lower() in formats.CAPTURE_ENDINGS]
    captures = [path for path in files if path.resolve() not in calibration and _may_be_capture(path)]
    if all(path.suffix.lower() in images.SINGLE_OR_STACK_ENDINGS for path in captures) and images.is_sequence(folder):
        return [str(folder)]
    if not captures:
        raise ScitoolError(f"{folder} holds no capture. Name a file in it, or another folder.")
    return list(map(str, captures))


def _may_be_capture(path: Path) -> bool:
    if path.stem.lower() in (*CALIBRATION_STEMS, "truth"):
        return False
    try:
        source = Source.open(str(path))
    except ScitoolError:
        return True  # So that it is listed among the failures.
    if source.record:
        return any(source.stated_role(each) == "measurement" for each in source.container.arrays)
    return not source.container.arrays or any(
        role_by_name(each) in (None, "measurement") for each in source.container.arrays
    )
