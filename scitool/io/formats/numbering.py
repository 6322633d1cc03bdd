"""Which of a folder's images make up its sequence, going by the numbers in their names."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

from scitool.core.errors import warn

_NUMBER = re.compile(r"\d+")
_OTHER_ROLES = re.compile("dark|flat|background|mask|white|black|bias|all_o(n|ff)|thumb|preview")


def sequence_among(files: list[Path]) -> list[Path]:
    """`files` are in natural order. Strays among numbered images are left out, and a gap is named."""
    templates = {path: _NUMBER.sub("#", path.stem.lower()) for path in files}
    counts = Counter(template for template in templates.values() if "#" in template)
    usual = max(counts, key=lambda each: (not _OTHER_ROLES.search(each), counts[each]), default=None)
    if usual is None or (counts[usual] < 2 and not any(map(_OTHER_ROLES.search, templates.values()))):
        return files
    folder = files[0].parent
    strays = [path for path in files if templates[path] != usual and _is_stray(templates[path], usual)]
    if strays:
        others = f" and {len(strays) - 1} more" if len(strays) > 1 else ""
        warn(f"{folder}: left out {strays[0].name}{others}, not named like the numbered images of its sequence.")
    kept = [path for path in files if templates[path] == usual or not _is_stray(templates[path], usual)]
    if second := next((path for path in kept if "#" in templates[path] and templates[path] != usual), None):
        first = next(path for path in kept if templates[path] == usual)
        warn(f"{folder} holds {first.name} and {second.name}, read as one sequence. Keep each in a folder of its own.")
    _warn_of_gaps([path for path in kept if templates[path] == usual])
    return kept


def _is_stray(template: str, usual: str) -> bool:
    """An unnumbered `shot` before `shot (2)` is none: programs name a first file so."""
    if _OTHER_ROLES.search(template):
        return True
    return "#" not in template and template != usual.partition("#")[0].rstrip(" _-(.")


def _warn_of_gaps(files: list[Path]) -> None:
    """Only where one number counts the images in even steps. A time of day does not."""
    columns = zip(*(map(int, _NUMBER.findall(path.stem)) for path in files), strict=True)
    varying = [column for column in columns if len(set(column)) > 1]
    if len(varying) != 1:
        return
    steps = [later - earlier for earlier, later in pairwise(varying[0])]
    if 0 in steps:
        twin = steps.index(0)
        warn(f"{files[0].parent}: {files[twin].name} and {files[twin + 1].name} have one number, and both are read.")
        return
    least = min(steps)
    if 2 * steps.count(least) < len(steps) or any(step % least for step in steps):
        return
    if missing := sum(step // least - 1 for step in steps):
        gap = next(index for index, step in enumerate(steps) if step > least)
        warn(
            f"{files[0].parent} lacks {missing} of its numbered images, the first between {files[gap].name} and "
            f"{files[gap + 1].name}. The images after a gap are taken as coming earlier than they did."
        )
