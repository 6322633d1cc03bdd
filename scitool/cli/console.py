"""Printing. Results go to standard output and all else to standard error. Names are never read as markup."""

import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import typer

from scitool.errors import ScitoolError, UnfinishedError


def plain(text: str) -> str:
    """Spell out control characters, which a file or variable name could use to drive the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def say(text: str) -> None:
    from tqdm import tqdm

    tqdm.write(plain(text), file=sys.stderr)


def report(text: str) -> None:
    print(plain(text))


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"warning: {message}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """Columns after the first `text_columns` are numbers. Nothing is cut to fit the terminal."""
    from rich.cells import cell_len

    lines = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [cell + gaps[n] if n < text_columns else gaps[n] + cell for n, cell in enumerate(line)]
        print("  ".join(cells).rstrip())


def for_each(
    names: list[str],
    work: Callable[[str], None],
    noun: str,
    finish: Callable[[], None] | None = None,
    progress: bool = False,
) -> None:
    """Go on past a bad input, and list the failures at the end."""
    from tqdm import tqdm

    failed = []
    for name in tqdm(names, leave=False, delay=1, disable=None if progress and len(names) > 1 else True):
        try:
            work(name)
        except ScitoolError as error:
            if len(names) == 1 or isinstance(error, UnfinishedError):
                raise
            say(f"error: {error}")
            failed.append(name)
    if finish:
        finish()
    if failed:
        raise ScitoolError(f"{len(failed)} of {len(names)} {noun} failed: {', '.join(failed)}")


def command_line(context: typer.Context) -> str:
    return shlex.join(["scitool", *context.obj])
