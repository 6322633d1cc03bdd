#!/usr/bin/env python3
"""Set up .venv in this checkout if needed, then: `run.py demo`, `test` or `lint`. Needs only Python."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TORCH = "torch==2.13.0"  # The version that the tests run on. The package itself accepts a range.
TASKS = {
    "demo": [["scitool", "demo", "--force"]],
    "test": [["pytest"]],
    "lint": [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"]],
}


def call(*arguments: str) -> None:
    if code := subprocess.call([str(PYTHON), "-m", *arguments], cwd=ROOT):
        sys.exit(code)


def set_up(extras: str) -> None:
    stamp = (
        ROOT / ".venv" / f"installed{extras}-{hashlib.sha256((ROOT / 'pyproject.toml').read_bytes()).hexdigest()[:12]}"
    )
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
    if not stamp.exists():
        print("Installing into .venv. This takes a few minutes, once.", file=sys.stderr)
        call("pip", "install", "--quiet", TORCH)
        call("pip", "install", "--quiet", "--editable", f".{extras}")
        stamp.touch()


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("scitool needs Python 3.11 or newer.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    set_up("" if sys.argv[1] == "demo" else "[dev]")
    for task in TASKS[sys.argv[1]]:
        call(*task, *sys.argv[2:])
