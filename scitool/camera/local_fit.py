"""What a pixel should read where frames differ in brightness, as under a strobe."""

import numpy as np

from scitool.core.arrays import Array, Floats

_RIDGE = 0.01  # A pull towards a steady scene, for frames that the patterns nearby cannot tell apart.


def expected_from_patterns(meas: Floats, patterns: Floats, suspects: Array, step: int) -> Array:
    """Return what each suspect should read, from a fit of each frame's brightness to the pixels around it.

    `suspects` marks pixels of `meas`. `step` is 2 on a Bayer sensor, and otherwise 1.
    """
    reach = max(round(len(patterns) ** 0.5 * 1.4), 3)
    found = []
    for row, column in np.argwhere(suspects).tolist():
        top, left = (at - step * min(reach, at // step) for at in (row, column))
        near = np.s_[top : row + step * reach + 1 : step, left : column + step * reach + 1 : step]
        terms, values = patterns[:, *near][:, ~suspects[near]].astype(float), meas[near][~suspects[near]]
        gram, light = terms @ terms.T, terms.sum(0)
        steady = light @ values / (light @ light + 1e-30)
        ridge = (_RIDGE * gram.trace() / len(gram) + 1e-30) * np.eye(len(gram))
        found.append(
            patterns[:, row, column] @ (steady + np.linalg.solve(gram + ridge, terms @ (values - steady * light)))
        )
    return np.array(found)
