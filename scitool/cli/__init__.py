"""The command line. Commands import their heavy libraries when they run, so that `--help` is instant."""

import copy
import errno
import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from scitool import __version__
from scitool.cli import (
    calibrate,
    cite,
    compare,
    demo,
    depth,
    evaluate,
    export,
    info,
    plan,
    profiles,
    reconstruct,
    simulate,
    trace,
    train,
    view,
)
from scitool.cli.console import complain, say, set_output_encoding, showing_notices
from scitool.cli.flag_groups import with_flag_groups
from scitool.core import interpreter
from scitool.core.allocator import own_process
from scitool.core.errors import ScitoolError, is_out_of_memory
from scitool.core.signals import END_SIGNALS

_DISK_FAULTS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # The rich pages would show each switch as if it took a <bool>.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "plan": plan.plan,
    "simulate": simulate.simulate,
    "reconstruct": reconstruct.reconstruct,
    "trace": trace.trace,
    "view": view.view,
    "watch": view.watch,
    "compare": compare.compare,
    "depth": depth.depth,
    "eval": evaluate.evaluate,
    "export": export.export,
    "info": info.info,
    "cite": cite.cite,
    "patterns": calibrate.patterns,
    "calibrate": calibrate.calibrate,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(with_flag_groups(_command))
app.add_typer(profiles.app, name="profiles")
app.add_typer(train.app, name="train")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"scitool {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Video from snapshot compressive cameras. Start with `scitool demo`."""


def _app_for(arguments: list[str]) -> typer.Typer:
    """Return the application with only the command that is named, since building every command's flags takes time."""
    narrowed = copy.copy(app)
    if named := [each for each in app.registered_commands if [each.name] == arguments[:1]]:
        narrowed.registered_commands, narrowed.registered_groups = named, []
    return narrowed


def run(arguments: list[str]) -> None:
    """Run one command, ending in SystemExit. A user's mistake becomes one message."""
    with showing_notices():
        try:
            try:
                _app_for(arguments)(arguments, prog_name="scitool", obj=arguments)
            finally:
                sys.stdout.flush()
        except ScitoolError as error:
            complain(error)
            sys.exit(1)
        except Exception as error:
            if isinstance(error, OSError) and (error.errno in _DISK_FAULTS or _is_closed_pipe(error)):
                _give_up_printing(error)
            if not is_out_of_memory(error):
                raise
            say(
                "error: There is not enough memory for this. Close other programs, reconstruct a part with --roi or "
                "with --method gap-tv, or train with a smaller --batch-size."
            )
            sys.exit(1)


def _is_closed_pipe(error: OSError) -> bool:
    """Tell whether the reader of standard output has gone. Windows only says "Invalid argument", so try once more."""
    if error.errno == errno.EINVAL:
        try:
            print(flush=True)
        except OSError:
            return True
    return error.errno == errno.EPIPE


def _give_up_printing(error: OSError) -> NoReturn:
    """End a command whose standard output has failed. Any file's fault has become a ScitoolError by now."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python would try again as it exits.
    if error.errno in _DISK_FAULTS:  # A reader that has seen enough is no fault.
        say("error: Standard output cannot be written: its disk is full. Make room, or send it elsewhere.")
    sys.exit(1)


def main() -> None:
    """Run the command in `sys.argv`. This is the entry point of the `scitool` program."""
    # Spinning BLAS threads would take the cores from the solvers' own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # It would search every installed package for them.
    own_process()
    interpreter.own_interpreter()
    set_output_encoding()
    for each in END_SIGNALS:
        signal.signal(each, lambda number, _: sys.exit(128 + number))  # Unwind, so partial files are removed.
    try:
        run(sys.argv[1:])
    except SystemExit as stop:
        if not stop.code:
            interpreter.exit_without_teardown()
        raise
    finally:
        if "triton" not in sys.modules:  # It would print a list of its objects that were never collected.
            gc.freeze()  # Collecting PyTorch's objects at exit would take longer than a reconstruction.
