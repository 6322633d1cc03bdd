"""What a workflow knows of the command that runs it, and going through several inputs."""

from collections.abc import Callable
from dataclasses import dataclass

from tqdm import tqdm

from scitool.core.errors import MethodError, ScitoolError, UnfinishedError


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """An invocation holds the command line, where progress and problems go, and whether outputs may be replaced."""

    command: str
    say: Callable[[str], None]
    complain: Callable[[ScitoolError], None]
    force: bool = False

    def for_each(self, names: list[str], work: Callable[[str], None], show_progress: bool = False) -> list[str]:
        """Go on past a bad input, and return those that failed. A fault that would only repeat ends it."""
        failed = []
        for name in tqdm(names, leave=False, delay=1, disable=None if show_progress and len(names) > 1 else True):
            try:
                work(name)
            except ScitoolError as error:
                if len(names) == 1 or isinstance(error, UnfinishedError | MethodError):
                    raise
                self.complain(error)
                failed.append(name)
        return failed


def raise_for(failed: list[str], total: int, noun: str) -> None:
    """Raise one error that names all the inputs that failed, if any did."""
    if failed:
        raise ScitoolError(f"{len(failed)} of {total} {noun} failed: {', '.join(failed)}")
