"""GAP-TV: alternate a total-variation step with a projection onto the measurement."""

import math
from dataclasses import replace
from numbers import Integral

from scitool.camera.capture import Camera
from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.methods.gap_tv.method import GapTV
from scitool.methods.method import MethodOptions

MAX_ITERATIONS = 100_000


def choose(options: MethodOptions, camera: Camera) -> GapTV:
    """Return GAP-TV's settings: the user's, and otherwise those that suit the camera's mask."""
    if options.weights:
        raise ScitoolError(
            f"GAP-TV has no weights. Leave out {option('weights')}, or leave out {option('method')} to use them."
        )
    usual = GapTV.suited_to(camera.masks.patterns)
    iterations = usual.iterations if options.iterations is None else options.iterations
    tv_weight = usual.tv_weight if options.tv_weight is None else options.tv_weight
    if not isinstance(iterations, Integral) or not 1 <= iterations <= MAX_ITERATIONS:
        raise ScitoolError(f"iterations cannot be {iterations!r}. Give a whole number from 1 to {MAX_ITERATIONS:,}.")
    if not 0 < tv_weight < math.inf:
        raise ScitoolError(f"The TV weight cannot be {tv_weight!r}. Give a number above 0.")
    return replace(usual, iterations=int(iterations), tv_weight=float(tv_weight), device=options.device)
