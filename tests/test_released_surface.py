"""What a release has offered keeps working. tests/samples holds each release's commands, flags and parameters."""

import json
from pathlib import Path

import pytest
import surface

import scitool

SURFACES = sorted(Path(__file__).with_name("samples").glob("*/surface.json"))
# Defaults that have changed since, each with an upgrade step in the changelog.
NEW_DEFAULTS = {"align": None}


def released(kind):
    return [
        pytest.param(name, before, id=f"{path.parent.name}-{name}")
        for path in SURFACES
        for name, before in json.loads(path.read_text("utf-8"))[kind].items()
    ]


@pytest.mark.parametrize(("name", "before"), released("commands"))
def test_a_command_takes_what_it_took(name, before):
    now = surface.commands()[name]
    assert before["flags"].items() <= now["flags"].items()
    assert before["arguments"] == now["arguments"][: len(before["arguments"])]
    assert set(now["required"]) <= set(before["required"])
    for option, values in before["choices"].items():
        assert set(values) <= set(now["choices"][option])


@pytest.mark.parametrize(("name", "before"), released("functions"))
def test_a_function_takes_what_it_took(name, before):
    now = surface.functions()[name]
    before = [[*each[:2], NEW_DEFAULTS[each[0]]] if each[0] in NEW_DEFAULTS else each for each in before]
    positional = [each for each in before if each[1] == "POSITIONAL_OR_KEYWORD"]
    assert now[: len(positional)] == positional
    assert all(each in now for each in before)
    assert all(len(each) == 3 for each in now if each not in before), "a new parameter needs a default"


def test_the_exceptions_keep_their_bases():
    assert issubclass(scitool.ScitoolError, ValueError)
    assert issubclass(scitool.ScitoolWarning, UserWarning)
