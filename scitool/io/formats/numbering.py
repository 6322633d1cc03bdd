"""What the numbers in the names of a folder's images mean: time, or a channel, a position or a slice."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import numpy as np

from scitool.core.arrays import Array
from scitool.io.formats.name_gaps import Key, gaps_in

_NUMBER = re.compile(r"([-+]*)((?<!\d\.)\d+\.\d+(?!\.?\d)|\d+)")  # A date such as 2024.01.05 has no decimal point.
_OTHER_ROLES = re.compile("dark|flat|background|mask|white|black|bias|all_o(n|ff)|thumb|preview")
# The word before a number. A single letter may mean anything, so it counts only beside another counter.
_WORDS = {
    "C": "channel|chan|ch|camera|cam|wavelength|cy|alexa|atto",
    "P": "position|pos|xy|well|site|fov",
}
_SHORT_WORDS = {"C": "c|w", "P": "p|s|series|field|tile", "Z": "z|slice|plane", "T": "t|tp|time|timepoint|frame"}

Warn = Callable[[str], None]


@dataclass(frozen=True, eq=False)
class Arrangement:
    """An arrangement is a folder's images in a grid, with time first. None stands for an absent image."""

    files: Array
    axes: str  # T, and then any of P, Z and C.
    exposure_numbers: Array | None = None  # Of each time point, where the numbers skip some.
    doubt: str = ""  # A warning, where the numbers leave open whether any are skipped.


@dataclass(frozen=True)
class _Name:
    path: Path
    template: str  # The name with # for each number.
    signs: tuple[str, ...]
    digits: tuple[str, ...]


def _parsed(path: Path, prefix: str) -> _Name:
    stem = prefix + path.stem.lower()
    found = _NUMBER.findall(stem)
    return _Name(path, _NUMBER.sub("#", stem), tuple(sign for sign, _ in found), tuple(digits for _, digits in found))


def arranged(files: list[Path], warn: Warn) -> Arrangement:
    """Arrange images that are given in natural order. Strays are left out, and `warn` names them and any gap.

    Images in different folders are taken as different positions.
    """
    folders = {folder: number for number, folder in enumerate(dict.fromkeys(path.parent for path in files))}
    names = _without_strays([_parsed(path, f"pos{folders[path.parent]}_" * (len(folders) > 1)) for path in files], warn)
    families = defaultdict(list)
    for name in names:
        families[name.template].append(name)
    places = {template: _places(members) for template, members in families.items()}
    if len(families) > 1 and not _are_channels(list(places.values())):
        return _as_one_sequence(names, families, warn)
    by_file = {}
    for number, template in enumerate(families):
        for path, place in places[template].items():
            by_file[path] = place | {"C": (Fraction(number), *place["C"])}
    return _grid(by_file, warn) or Arrangement(_column([name.path for name in names]), "T")


def _column(files: list[Path]) -> Array:
    return np.array(files, object)


def has_other_role(path: Path) -> bool:
    """Return whether a file's name says that it is a mask, a dark frame or the like."""
    return bool(_OTHER_ROLES.search(path.stem.lower()))


def _without_strays(names: list[_Name], warn: Warn) -> list[_Name]:
    counts = Counter(name.template for name in names if name.digits)
    usual = max(counts, key=lambda each: (not _OTHER_ROLES.search(each), counts[each]), default=None)
    if usual is None or (counts[usual] < 2 and not any(_OTHER_ROLES.search(name.template) for name in names)):
        return names
    strays = [name.path for name in names if name.template != usual and _is_stray(name.template, usual)]
    if strays:
        others = f" and {len(strays) - 1} more" if len(strays) > 1 else ""
        warn(
            f"{strays[0].parent}: left out {strays[0].name}{others}, not named like the numbered images of its "
            "sequence."
        )
    return [name for name in names if name.template == usual or not _is_stray(name.template, usual)]


def _is_stray(template: str, usual: str) -> bool:
    """An unnumbered `shot` before `shot (2)` is no stray: programs name a first file so."""
    if _OTHER_ROLES.search(template):
        return True
    return "#" not in template and template != usual.partition("#")[0].rstrip(" _-(.")


def _values(names: list[_Name], column: int, before: str) -> list[Fraction]:
    """Read one of the numbers in each name. `before` is the text that precedes it."""
    signs, digits = [name.signs[column] for name in names], [name.digits[column] for name in names]
    # A hyphen that every name has only separates, unless something else has done that already.
    separators = min(len(sign.replace("+", "")) for sign in signs)
    if before.endswith(("_", " ", "=", "(")) and all(map(float, digits)) and set(signs) == {"-"}:
        separators = 0
    fractions = [each.partition(".")[2] for each in digits]
    # Among run1.9 and run1.10, the dot separates two counters: nobody ends only some decimals with a zero.
    width = max(map(len, fractions))
    is_counter = len(set(map(len, fractions))) > 1 and any(len(each) > 1 and each[-1] == "0" for each in fractions)
    if is_counter:
        digits = [f"{each.partition('.')[0]}.{each.partition('.')[2].zfill(width)}" for each in digits]
    return [
        Fraction(each) * (-1 if sign.count("-") > separators else 1) for sign, each in zip(signs, digits, strict=True)
    ]


def _places(names: list[_Name]) -> dict[Path, dict[str, Key]]:
    """Return each image's counters by axis, for names of one template. Those that never change are left out."""
    texts = names[0].template.split("#")
    columns = {n: _values(names, n, texts[n]) for n in range(len(names[0].digits))}
    columns = {n: values for n, values in columns.items() if len(set(values)) > 1}
    # Beside a time counter, even one that has not moved yet, a letter is a label: t0_c0 and t0_c1 are two channels.
    is_alone = len(columns) == 1 and "T" not in labelled_axes(names[0].path)
    axes = {n: _axis_of(texts[n], texts[n + 1], is_alone) for n in columns}
    has_named_time = "T" in axes.values()
    for n, values in columns.items():
        others = [each for other, each in columns.items() if other != n]
        repeats = bool(others) and len(set(values)) * len(set(zip(*others, strict=True))) == len(names)
        is_letter = len(_last_word(texts[n])) == 1
        if axes[n] == "P" and is_letter and not (has_named_time or repeats):
            axes[n] = ""  # Such as the parts of one recording.
        elif not axes[n] and has_named_time and repeats and n > list(axes.values()).index("T"):
            axes[n] = "C"  # It counts within one time point.
    return {
        name.path: {axis: tuple(columns[n][row] for n in columns if (axes[n] or "T") == axis) for axis in "TPZC"}
        for row, name in enumerate(names)
    }


def labelled_axes(path: Path) -> set[str]:
    """Return the axes that the labels of a name's numbers stand for, if it has several numbers."""
    texts = _parsed(path, "").template.split("#")
    axes = {_axis_of(before, after, is_alone=False) for before, after in pairwise(texts)} - {""}
    return axes if len(texts) > 2 else set()


def _last_word(text: str) -> str:
    return (re.findall("[a-z]+(?=[ _=.]*$)", text) or [""])[0]


def _axis_of(before: str, after: str, is_alone: bool) -> str:
    """Return the axis that a counter's label names, or nothing."""
    word = _last_word(before)
    if after.startswith("nm") and not is_alone:
        return "C"
    for words in (_WORDS,) if is_alone else (_WORDS, _SHORT_WORDS):
        for axis, pattern in words.items():
            if re.fullmatch(pattern, word):
                return axis
    return ""


def _are_channels(families: list[dict[Path, dict[str, Key]]]) -> bool:
    """Names such as t1_GFP and t1_RFP differ in a word, and count the same time points."""
    times = [{place["T"] for place in family.values()} for family in families]
    return 2 * len(set.intersection(*times)) > max(map(len, times)) > 1


def _as_one_sequence(names: list[_Name], families: dict[str, list[_Name]], warn: Warn) -> Arrangement:
    numbered = [members for members in families.values() if members[0].digits]
    if len(numbered) > 1 and max(map(len, numbered)) > 1:
        first, second = numbered[0][0].path, numbered[1][0].path
        warn(
            f"{first.parent} holds {first.name} and {second.name}, read as one sequence. "
            "Keep each in a folder of its own."
        )
    elif len(numbered) == 1 and (grid := _grid(_places(numbered[0]), warn)) and grid.axes == "T":
        unnumbered = [name.path for name in names if not name.digits]
        numbers = grid.exposure_numbers
        if numbers is not None:
            numbers = np.concatenate([np.arange(len(unnumbered)), len(unnumbered) + numbers])
        return Arrangement(_column([*unnumbered, *grid.files]), "T", numbers, grid.doubt)
    return Arrangement(_column([name.path for name in names]), "T")


def _grid(places: dict[Path, dict[str, Key]], warn: Warn) -> Arrangement | None:
    """Return None if two images have the same place."""
    entries = {axis: sorted({place[axis] for place in places.values()}) for axis in "TPZC"}
    axes = "T" + "".join(axis for axis in "PZC" if len(entries[axis]) > 1)
    numbers = {axis: {key: number for number, key in enumerate(entries[axis])} for axis in axes}
    files = np.full([len(entries[axis]) for axis in axes], None, object)
    for path, place in places.items():
        index = tuple(numbers[axis][place[axis]] for axis in axes)
        if files[index]:
            warn(f"{path.parent}: {files[index].name} and {path.name} have one number, and both are read.")
            return None
        files[index] = path
    examples = [next(filter(None, row)) for row in files.reshape(len(files), -1)]
    gaps = gaps_in(entries["T"], examples)
    if remark := gaps.found or gaps.doubt:
        warn(remark)
    return Arrangement(files, axes, gaps.exposure_numbers, gaps.doubt)
