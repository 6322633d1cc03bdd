"""Pattern files for a modulator."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from scitool.camera.masks import binary_mask, seeded_mask
from scitool.core import limits
from scitool.core.arrays import Floats
from scitool.core.errors import ScitoolError
from scitool.io.formats.images import write_picture
from scitool.io.outputs import check_outputs, staged


def write_patterns(
    folder: Path,
    shape: tuple[int, int, int],
    *,
    kind: str,
    density: float,
    feature: int,
    seed: int,
    ending: str,
    force: bool,
) -> list[Path]:
    """Write a sequence of patterns with an all-on and an all-off image, and return the three paths.

    The sequence has a folder of its own, which can serve as a mask. It is `simulate`'s mask for the same seed.
    """
    if kind == "gray":
        raise ScitoolError(
            "A modulator shows only 1-bit patterns, and the optics make them gray. Give another --mask-kind."
        )
    limits.check_stack(shape, "The sequence")
    outputs = [folder / "sequence", folder / f"all_on{ending}", folder / f"all_off{ending}"]
    check_outputs(outputs, [], force)
    patterns: Iterable[Floats]
    if kind == "binary":  # One at a time, since the sequence may be long.
        rng = np.random.default_rng(seed)
        patterns = (binary_mask((1, *shape[1:]), rng, density, feature)[0] for _ in range(shape[0]))
    else:
        limits.check_values(shape, "The sequence")
        patterns = seeded_mask(kind, shape, seed, density, feature)
    with staged(*outputs, force=force) as (sequence, all_on, all_off):
        sequence.mkdir()
        for number, pattern in enumerate(patterns, 1):
            write_picture(sequence / f"{number:0{max(4, len(str(shape[0])))}}{ending}", pattern > 0)
        write_picture(all_on, np.ones(shape[1:], bool))
        write_picture(all_off, np.zeros(shape[1:], bool))
    return outputs
