"""Sparing a short command the time that Python spends on its own objects, at the start and at the end."""

import atexit
import gc
import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

_is_whole_program = False
_has_run_users_code = False


def own_interpreter() -> None:
    """Say that scitool is the whole program. As a library, it leaves its host's interpreter alone."""
    global _is_whole_program
    _is_whole_program = True


@contextmanager
def importing() -> Iterator[None]:
    """Make heavy imports quicker meanwhile, by sparing them two kinds of search.

    The garbage collector would search the new objects many times, though they all stay alive. And PyTorch asks which
    module a frame is from, for which `inspect` would resolve the path of every module that is loaded.
    """
    if not (_is_whole_program and gc.isenabled()):
        yield
        return
    before, search = len(sys.modules), inspect.getmodule

    def module_of(subject: Any, *others: Any) -> ModuleType | None:
        return (inspect.isframe(subject) and sys.modules.get(subject.f_globals.get("__name__", ""))) or search(
            subject, *others
        )

    gc.disable()
    inspect.getmodule = module_of  # type: ignore[assignment]
    try:
        yield
    finally:
        inspect.getmodule = search
        if len(sys.modules) > before:
            gc.freeze()
        gc.enable()


def note_users_code() -> None:
    """Say that a user's own code runs in this process. It may count on Python to close its files at the end."""
    global _has_run_users_code
    _has_run_users_code = True


def exit_without_teardown() -> None:
    """Have the process end in success once its threads and exit handlers have run, without unloading its libraries."""
    if not _has_run_users_code and os.name == "posix":  # Windows would unload them anyway, with their threads killed.
        atexit.register(id, _ExitOnRelease())  # Python releases a handler's arguments after all handlers have run.


class _ExitOnRelease:
    def __del__(self) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)
