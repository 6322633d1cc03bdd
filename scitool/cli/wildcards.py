"""Wildcards in file names, which the shells of Windows leave to the program."""

import glob
import re
from pathlib import Path


def expanded(specs: list[str]) -> list[str]:
    """Replace each wildcard by its matches, in natural order.

    A name that exists, or that matches nothing, stays as it is. `FILE:NAME` keeps its name.
    """
    return [match for spec in specs for match in _matches(spec) or [spec]]


def _matches(spec: str) -> list[str]:
    if not re.search(r"[*?]", spec) or Path(spec).exists():
        return []

    from natsort import natsorted, ns

    from scitool.io.formats import split_spec

    pattern, name = split_spec(spec)
    found = glob.glob(str(pattern).replace("[", "[[]"))  # noqa: PTH207 (the pattern may be absolute)
    return [path if name is None else f"{path}:{name}" for path in natsorted(found, alg=ns.IGNORECASE)]
