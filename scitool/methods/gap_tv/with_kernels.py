"""GAP-TV on a CPU, where one compiled kernel does the iteration of `in_torch.py`."""

from functools import partial

from scitool.kernels.cpu import total_variation
from scitool.methods.gap_tv import constants

_FIELDS = total_variation.Constants._fields
solve = partial(
    total_variation.solve,
    constants=total_variation.Constants._make(getattr(constants, each.upper()) for each in _FIELDS),
)
