"""What a user is told when something is wrong with their input."""

import warnings


class ScitoolError(ValueError):
    """A mistake that the user can put right. The message names the cause and the remedy."""


class UnfinishedError(ScitoolError):
    """The input was fine, but a disk or a cluster failed. The work so far is worth keeping."""


class ScitoolWarning(UserWarning):
    """The work went ahead, but the result may not be what the user expects."""


def warn(message: str) -> None:
    warnings.warn(message, ScitoolWarning, stacklevel=2)


def is_out_of_memory(error: BaseException) -> bool:
    # PyTorch's CPU allocator and OpenCV have no exception class for it.
    signs = ("out of memory", "can't allocate memory", "not enough memory", "insufficient memory", "bad_alloc")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)
