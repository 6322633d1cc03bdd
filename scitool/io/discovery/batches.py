"""Which captures a command line names, and a distinct name for the output of each."""

import warnings
from collections import Counter
from pathlib import Path

from scitool.camera.profile import Profile
from scitool.core.errors import ScitoolError, ScitoolWarning
from scitool.io import formats
from scitool.io.discovery.roles import role_by_name
from scitool.io.discovery.source import Source
from scitool.io.formats import folders, images

CALIBRATION_STEMS = ("mask", "patterns", "dark", "flat", "all_on")


def captures_named(specs: list[str], profile: Profile) -> dict[str, str]:
    """Return each capture that the arguments name, with the stem of its output. A set of files is one capture."""
    calibration = {formats.split_spec(each)[0].resolve() for each in profile.calibration.model_dump().values() if each}
    files = [spec for spec in specs if not Path(spec).is_dir()]
    kept = set(_without_parts(files, only_captures=False) if len(files) > 1 else files)
    found = []
    for spec in specs:
        found += _in_folder(Path(spec), calibration) if Path(spec).is_dir() else [spec] * (spec in kept)
    return distinct_stems(list(dict.fromkeys(found)))


def distinct_stems(specs: list[str]) -> dict[str, str]:
    """Return a stem for each input. Where two clash, even by letter case, the ending is added, and then a number."""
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
    files = [
        str(path)
        for path in images.listing(folder)
        if path.suffix.lower() in formats.CAPTURE_ENDINGS
        and path.resolve() not in calibration
        and path.stem.lower() not in (*CALIBRATION_STEMS, "truth")
    ]
    captures = _without_parts(files, only_captures=True)
    are_images = all(Path(each).suffix.lower() in images.SINGLE_OR_STACK_ENDINGS for each in captures)
    if are_images and folders.is_one_recording(folder):
        return [str(folder)]
    if not captures:
        raise ScitoolError(f"{folder} holds no capture. Name a file in it, or another folder.")
    return captures


def _without_parts(specs: list[str], only_captures: bool) -> list[str]:
    """Leave out the files that only hold images of another one, such as the later files of an OME set."""
    kept: list[str] = []
    parts: set[Path] = set()
    for spec in specs:
        if Path(spec).resolve() in parts:
            continue
        try:
            with warnings.catch_warnings(action="ignore", category=ScitoolWarning):  # They come when it is solved.
                source = Source.open(spec)
        except ScitoolError:
            kept.append(spec)  # So that it is listed among the failures.
            continue
        if not only_captures or _may_be_capture(source):
            kept.append(spec)
            parts |= source.container.parts
    return [spec for spec in kept if Path(spec).resolve() not in parts]


def _may_be_capture(source: Source) -> bool:
    if source.record:
        return any(source.stated_role(each) == "measurement" for each in source.container.arrays)
    return not source.container.arrays or any(
        role_by_name(each) in (None, "measurement") for each in source.container.arrays
    )
