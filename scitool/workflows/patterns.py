"""Pattern files for a modulator."""

from pathlib import Path

import numpy as np

from scitool.camera.masks import binary_mask
from scitool.core import limits
from scitool.io.formats.images import write_picture
from scitool.io.outputs import check_outputs, staged


def write_patterns(
    folder: Path, shape: tuple[int, int, int], feature: int, seed: int, ending: str, force: bool
) -> list[Path]:
    """Write a sequence of patterns with an all-on and an all-off image, and return the three paths.

    The sequence has a folder of its own, which can serve as a mask. It is `simulate`'s mask for the same seed.
    """
    limits.check_stack(shape, "The sequence")
    outputs = [folder / "sequence", folder / f"all_on{ending}", folder / f"all_off{ending}"]
    check_outputs(outputs, [], force)
    rng = np.random.default_rng(seed)
    with staged(*outputs, force=force) as (sequence, all_on, all_off):
        sequence.mkdir()
        for number in range(1, shape[0] + 1):
            pattern = binary_mask((1, *shape[1:]), rng, feature=feature)[0]
            write_picture(sequence / f"{number:0{max(4, len(str(shape[0])))}}{ending}", pattern > 0)
        write_picture(all_on, np.ones(shape[1:], bool))
        write_picture(all_off, np.zeros(shape[1:], bool))
    return outputs
