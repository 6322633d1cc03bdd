"""A user's own method: any function from one snapshot's measurement and mask to its frames."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scitool.core.errors import ScitoolError, warn
from scitool.core.interpreter import note_users_code
from scitool.core.wording import option
from scitool.methods.custom.loading import NamedFunction
from scitool.methods.custom.method import CustomMethod, Solver
from scitool.methods.divergence import DIVERGENCE_WARNINGS, Guarded
from scitool.methods.method import MethodOptions, UsualSettings


@dataclass(frozen=True)
class CustomSettings(UsualSettings):
    """These settings hold a user's function, or say where to find it."""

    function: Solver | NamedFunction
    warnings = DIVERGENCE_WARNINGS

    @property
    def name(self) -> str:
        """Return the function's name, which goes in a result's file name."""
        if isinstance(self.function, NamedFunction):
            return self.function.attribute.rpartition(".")[2]
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def files(self) -> list[Path]:
        """Return the file that defines the function, if it was named by one."""
        return [self.function.file] if isinstance(self.function, NamedFunction) and self.function.file else []

    def describe(self) -> dict[str, Any]:
        """Return the function's name and the hash of its file, for a result's record."""
        return self.function.describe() if isinstance(self.function, NamedFunction) else {}

    def build(self) -> Guarded:
        """Load the function, and wrap it in the check for divergence."""
        if isinstance(self.function, NamedFunction):
            return Guarded(CustomMethod(self.function.load(), self.function.spec), falls_back=False)
        return Guarded(CustomMethod(self.function, self.name), falls_back=False)


def choose(method: str | Solver, options: MethodOptions) -> CustomSettings:
    """Return the settings for a user's function, or for its FILE.py:FUNCTION or MODULE:FUNCTION."""
    if options.weights:
        raise ScitoolError(
            f"{option('weights')} is for scitool's own networks. Leave it out, and load yours in your function."
        )
    if options.device.strip().lower() not in ("auto", "cpu"):
        warn(f"A method of your own chooses its own device, so {option('device')} does not reach it.")
    note_users_code()
    return CustomSettings(method if callable(method) else NamedFunction.find(method))
