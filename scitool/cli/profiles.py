"""The `scitool profiles` commands."""

from pathlib import Path
from typing import Annotated

import typer

from scitool.cli import options
from scitool.cli.console import print_table, report

app = typer.Typer(help="List, show, check and start hardware profiles.")

Name = Annotated[str, typer.Argument(metavar="PROFILE", help="A TOML file or a built-in name.")]


@app.callback(invoke_without_command=True)
def _default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_built_ins()


@app.command("list")
def list_built_ins() -> None:
    """List the built-in profiles."""
    from scitool.io import profiles

    rows = [(name, profiles.read(path).description) for name, path in profiles.built_ins().items()]
    print_table(("name", "description"), rows, 2)


@app.command()
def show(name: Name) -> None:
    """Print a profile as scitool reads it."""
    from scitool.io import profiles

    for line in profiles.to_toml(profiles.read(profiles.locate(name))).splitlines():
        report(line)


@app.command()
def check(name: Name) -> None:
    """Check a profile, and that its calibration files open and fit it."""
    from scitool.io import profiles
    from scitool.io.captures import check_calibration_files

    check_calibration_files(profiles.load(name))
    report(f"{name} is valid")


@app.command()
def new(
    output: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write it.")] = Path("rig.toml"),
    force: options.Force = False,
) -> None:
    """Write a commented starter profile."""
    from scitool.io import profiles

    profiles.write_starter(output, force)
    report(f"wrote {output}")
