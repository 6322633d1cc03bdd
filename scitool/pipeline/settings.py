"""Everything that a user can choose about a reconstruction. The commands and the Python functions share it."""

import math
from dataclasses import dataclass, field

from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.methods.custom import Solver
from scitool.methods.method import MethodOptions


@dataclass(frozen=True, kw_only=True)
class Settings:
    """These choices, together with a capture, decide the frames."""

    method: str | Solver = "auto"
    method_options: MethodOptions = field(default_factory=MethodOptions)
    peak: float | None = None  # The scene's white, in the measurement's units. None estimates it.
    noise: float | None = None  # A standard deviation, in the measurement's units. None estimates it.
    align: bool | None = None  # None self-calibrates, True searches harder, and False only checks the mask's fit.
    deflicker: bool = False
    workers: int | None = None  # The size of a Dask cluster to start on this machine.
    scheduler: str | None = None  # The address of a Dask cluster to join.

    def __post_init__(self) -> None:
        if self.peak is not None and not 0 < self.peak < math.inf:
            raise ScitoolError(f"{option('peak')} cannot be {self.peak!r}. Give the scene's white value, above 0.")
        if self.noise is not None and not 0 <= self.noise < math.inf:
            raise ScitoolError(f"{option('noise')} cannot be {self.noise!r}. Give a standard deviation, 0 or above.")
        if self.workers and self.scheduler:
            raise ScitoolError(
                f"{option('workers')} starts a cluster, and {option('scheduler')} joins one. Give one of them."
            )
