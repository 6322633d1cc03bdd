"""How a message names a setting: as a flag for the command line, or as an argument for a Python function."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

FOCAL_LENGTH_IN_PIXELS = (
    "Multiply the millimetres by the picture's width in pixels, and divide by the sensor's width in millimetres"
)

_called_from_python: ContextVar[bool] = ContextVar("called_from_python", default=False)


@contextmanager
def naming_arguments() -> Iterator[None]:
    """Make the messages inside this block, or this decorated function, name Python arguments."""
    token = _called_from_python.set(True)
    try:
        yield
    finally:
        _called_from_python.reset(token)


def option(name: str, value: str | float | None = None) -> str:
    """Return a setting, and perhaps a value for it, as the caller would type it.

    | call                         | command line      | Python            |
    | `option("tv_weight")`        | `--tv-weight`     | `tv_weight`       |
    | `option("method", "gap-tv")` | `--method gap-tv` | `method="gap-tv"` |
    | `option("align", False)`     | `--no-align`      | `align=False`     |
    """
    flag = name.replace("_", "-")
    if value is None:
        return for_caller(command=f"--{flag}", python=f"`{name}`")
    if isinstance(value, bool):
        return for_caller(command=f"--{flag}" if value else f"--no-{flag}", python=f"{name}={value}")
    literal = f'"{value}"' if isinstance(value, str) else value
    return for_caller(command=f"--{flag} {value}", python=f"{name}={literal}")


def joined(parts: Iterable[str]) -> str:
    """Return the parts that are not empty as a list in words, such as "a, b and c"."""
    given = [each for each in parts if each]
    return " and ".join(filter(None, [", ".join(given[:-1]), *given[-1:]]))


def for_caller(*, command: str, python: str) -> str:
    """Return the text that suits the caller, for a remedy that is not the same setting in both."""
    return python if _called_from_python.get() else command
