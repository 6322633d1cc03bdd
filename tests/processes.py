"""Doing to a real process what a user or the system would, in each platform's own way."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

IS_WINDOWS = sys.platform == "win32"
IS_WINE = IS_WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")

# Ctrl-C goes to every process of a console or a group, so a command that is to get one needs its own.
OWN_TERMINAL = {"creationflags": subprocess.CREATE_NO_WINDOW} if IS_WINDOWS else {"process_group": 0}

_PRESS_IN_CONSOLE = """
import ctypes, signal, sys
kernel, (pid, event) = ctypes.windll.kernel32, map(int, sys.argv[1:])
kernel.FreeConsole()
if not kernel.AttachConsole(pid):
    raise ctypes.WinError()
for each in (signal.SIGINT, signal.SIGBREAK):
    signal.signal(each, signal.SIG_IGN)
if not kernel.GenerateConsoleCtrlEvent(event, 0):
    raise ctypes.WinError()
"""


def heed_ctrl_c():
    """Undo what a background job inherits, and would pass on to each command: that Ctrl-C is ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if IS_WINDOWS:
        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)


def press_ctrl_c(process):
    """Press Ctrl-C in the terminal of a process that has its own."""
    if IS_WINDOWS:
        _press_in_console(process, signal.CTRL_C_EVENT)
    else:
        os.killpg(process.pid, signal.SIGINT)


def ask_to_end(process):
    """End a process politely, as another program would. On Windows, `terminate` would kill it."""
    if IS_WINDOWS:
        _press_in_console(process, signal.CTRL_BREAK_EVENT)
    else:
        process.terminate()


def _press_in_console(process, event):
    subprocess.run([sys.executable, "-c", _PRESS_IN_CONSOLE, str(process.pid), str(int(event))], check=True)


def when_closed(change, *arguments):
    """Rename, replace or delete a file. Windows refuses that during the moment in which another thread reads it."""
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return change(*arguments)
        time.sleep(0.01)
    return change(*arguments)


def files_limited_to(size):
    """Return the options for a process that can write no file of more bytes than this."""
    resource = pytest.importorskip("resource", reason="Windows has no limit on the size of a process's files")
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}
