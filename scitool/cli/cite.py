"""The `scitool cite` command."""

from typing import Annotated

import typer

from scitool.cli.console import report_lines


def cite(
    result: Annotated[str, typer.Argument(metavar="RESULT", help="A stack or a table that scitool wrote.")],
    bibtex: Annotated[bool, typer.Option("--bibtex", help="Print only the references, as BibTeX.")] = False,
) -> None:
    """Print a methods paragraph for a result, with references.

    It comes from the result's record: the method, the weights, the corrections and the versions.
    """
    from scitool.workflows.cite import methods_of

    methods = methods_of(result)
    report_lines(methods.as_bibtex() if bibtex else methods.as_text())
