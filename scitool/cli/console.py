"""Printing. Results go to standard output and all else to standard error. Names are never read as markup."""

import functools
import logging
import os
import shlex
import stat
import subprocess
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from scitool.core.errors import MethodError, ScitoolError, ScitoolWarning
from scitool.rendering.tables import printable

if TYPE_CHECKING:
    from scitool.workflows.invocation import Invocation


def set_output_encoding() -> None:
    """Let standard output take any name. A file gets UTF-8, since the code pages of Windows lack most letters."""
    is_utf8 = stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode) and not os.environ.get("PYTHONIOENCODING")
    sys.stdout.reconfigure(encoding="utf-8" if is_utf8 else None, errors="backslashreplace")  # type: ignore[union-attr]


def say(text: str) -> None:
    """Print progress or a problem to standard error, without breaking a progress bar."""
    from tqdm import tqdm

    tqdm.write(printable(text), file=sys.stderr)


def report(text: str) -> None:
    """Print one line of a result to standard output."""
    print(printable(text))


def report_lines(text: str) -> None:
    """Print a result of several lines to standard output."""
    for line in text.removesuffix("\n").split("\n"):
        report(line)


@contextmanager
def showing_notices() -> Iterator[None]:
    """Print warnings and the package's log to standard error, each text once: a file may be opened often."""
    say_once, log = functools.cache(say), logging.getLogger("scitool")
    handler = logging.Handler()
    handler.emit = lambda record: say_once(record.getMessage())  # type: ignore[method-assign]
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(action="always", category=ScitoolWarning):
            warnings.showwarning = lambda message, *_, **__: say_once(f"warning: {message}")
            yield
    finally:
        log.removeHandler(handler)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """Print aligned columns in full. Those after the first `text_columns` hold numbers, and align right."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [cell + gaps[n] if n < text_columns else gaps[n] + cell for n, cell in enumerate(line)]
        print("  ".join(cells).rstrip())


def complain(error: ScitoolError) -> None:
    """Print an error. If a user's own method raised it, print that method's traceback first."""
    if isinstance(error, MethodError):
        for line in error.traceback.splitlines():
            say(line)
    say(f"error: {error}")


def as_typed(arguments: Sequence[str]) -> str:
    """Return the command that has these arguments, quoted for this system's shell."""
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["scitool", *arguments])


def invocation(context: typer.Context, force: bool = False) -> "Invocation":
    """Return what a workflow needs to know of the running command."""
    from scitool.workflows.invocation import Invocation

    return Invocation(command=as_typed(context.obj), say=say, complain=complain, force=force)
