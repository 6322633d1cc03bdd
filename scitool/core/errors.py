"""What a user is told when something is wrong with their input."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

# PyTorch's CPU allocator, cuBLAS, cuDNN and OpenCV have no exception class for it.
_OUT_OF_MEMORY_SIGNS = (
    "out of memory",
    "can't allocate memory",
    "not enough memory",
    "insufficient memory",
    "bad_alloc",
    "alloc_failed",
    "allocation_failed",
    "cublas_status_not_initialized",  # There was no room for its handle.
)
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


class ScitoolError(ValueError):
    """The user has made a mistake that they can put right. The message names the cause and the remedy."""


class UnfinishedError(ScitoolError):
    """The input was fine, but a disk or a cluster failed. The work so far is worth keeping."""


class MethodError(ScitoolError):
    """A user's own method raised an exception. Its traceback travels as text, since it may come from a worker."""

    def __init__(self, message: str, traceback: str) -> None:
        super().__init__(message, traceback)
        self.traceback = traceback

    def __str__(self) -> str:
        return self.args[0]


class ScitoolWarning(UserWarning):
    """The work went ahead, but the result may not be what the user expects."""


def warn(message: str) -> None:
    """Give a ScitoolWarning, which a command prints as one line."""
    if (collected := _collected.get()) is None:
        warnings.warn(message, ScitoolWarning, stacklevel=2)
    else:
        collected.append(message)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Yield a list that gets this thread's warnings in place of the user. `catch_warnings` would catch all threads'."""
    token = _collected.set(messages := list[str]())
    try:
        yield messages
    finally:
        _collected.reset(token)


def first_few(items: Sequence[object], most: int) -> str:
    """List up to `most` items by name for a message, and count the rest."""
    named = ", ".join(map(str, items[:most]))
    return f"{named} and {len(items) - most} more" if len(items) > most else named


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether an exception from any library means that memory ran out."""
    if isinstance(error, MethodError):
        return False
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in _OUT_OF_MEMORY_SIGNS)
