"""Rows of text as CSV, Markdown and LaTeX. Whatever a name holds, it stays text."""

import csv
import io
import re
from collections.abc import Sequence

Rows = Sequence[Sequence[str]]  # The first is the header.

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # These two would be read as part of the line break before them.
    "*": "{*}",
} | {sign: f"\\{sign}" for sign in "&%$#_{}"}


def printable(text: str) -> str:
    """Spell out control characters, which a file or variable name could use to drive the terminal or break a row."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def as_csv(rows: Sequence[Sequence[str | float]]) -> str:
    """Return the rows as CSV. Text that a spreadsheet would run as a formula gets a leading quote."""

    def cell(value: str | float) -> str | float:
        if not isinstance(value, str):
            return value
        is_formula = value.lstrip()[:1] in tuple("=+-@")  # A spreadsheet would run a name such as =1+1.
        return printable(f"'{value}" if is_formula else value)

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue()


def as_markdown(rows: Rows) -> str:
    """Return the rows, of which the first is the header, as a Markdown table."""
    header, *body = ([re.sub(r"([\\`*_\[\]<>|~&$])", r"\\\1", printable(cell)) for cell in row] for row in rows)
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))


def as_latex(rows: Rows) -> str:
    """Return the rows, of which the first is the header, as a LaTeX tabular that needs no package."""
    escapes = str.maketrans(_LATEX)
    header, *body = (" & ".join(printable(cell).translate(escapes) for cell in row) + r" \\" for row in rows)
    opening = r"\begin{tabular}{l" + "r" * (len(rows[0]) - 1) + "}"
    return "\n".join([opening, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""])
