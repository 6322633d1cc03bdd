"""What scitool offers, as plain data: each command's flags and arguments, and each public function's parameters."""

import inspect
from enum import EnumType
from typing import get_args, get_type_hints

import typer

import scitool
from scitool import cli


def choices(callback):
    hints = get_type_hints(inspect.unwrap(callback)) if callback else {}
    kinds = ((name, kind) for name, hint in hints.items() for kind in (hint, *get_args(hint)))
    return {name: [each.value for each in kind] for name, kind in kinds if isinstance(kind, EnumType)}


def commands(command=None, path="scitool"):
    command = command or typer.main.get_command(cli.app)
    flags = {flag: each for each in command.params for flag in each.opts + each.secondary_opts if flag.startswith("-")}
    found = {
        path: {
            "arguments": [each.nargs for each in command.params if each.param_type_name == "argument"],
            "flags": {flag: "switch" if each.is_flag else "value" for flag, each in flags.items()},
            "choices": choices(command.callback),
            "required": sorted(each.name for each in command.params if each.required),
        }
    }
    for name, inner in getattr(command, "commands", {}).items():
        found |= commands(inner, f"{path} {name}")
    return found


def functions():
    """Each parameter as [name, kind, default]. A required one has no default."""
    public = {name: getattr(scitool, name) for name in scitool.__all__}
    return {
        name: [
            [each.name, each.kind.name, *([] if each.default is each.empty else [each.default])]
            for each in inspect.signature(value).parameters.values()
        ]
        for name, value in public.items()
        if inspect.isfunction(value)
    }
