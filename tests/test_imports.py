import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "scitool"
LAYERS = [
    "cli",
    "api",
    "workflows",
    "viewer",
    "training",
    "pipeline",
    "methods",
    "analysis",
    "depth",
    "calibration",
    "simulation",
    "rendering",
    "weights",
    "io",
    "kernels",
    "camera",
    "core",
]
SOURCES = sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py", PACKAGE / "__main__.py"})


def imported_names(text):
    """Every dotted name that is imported, in either form."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import would slip past these rules"
            yield from (f"{node.module}.{each.name}" for each in node.names)


def upward_imports(layer, text):
    allowed = {"__version__", *LAYERS[LAYERS.index(layer) :]}
    own = [name for name in imported_names(text) if name.partition(".")[0] == "scitool"]
    return [name for name in own if f"{name}.".split(".")[1] not in allowed]


def test_imports_point_down_the_layers():
    for path in SOURCES:
        assert not upward_imports(path.relative_to(PACKAGE).parts[0], path.read_text("utf-8")), path


@pytest.mark.parametrize(
    "line", ["import scitool.cli", "import scitool", "from scitool import solve", "from scitool.api import solve"]
)
def test_each_way_to_import_upwards_is_seen(line):
    assert upward_imports("io", line)


def test_every_library_is_declared_and_none_is_used_by_a_private_name():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [each for name, group in project["optional-dependencies"].items() if name != "dev" for each in group]
    words = re.findall(r"[a-z][\w-]+", " ".join(project["dependencies"] + extras).replace("_", "-").lower())
    distributions = packages_distributions()
    for path in SOURCES:
        for name in imported_names(path.read_text("utf-8")):
            library, *inner = name.split(".")
            if library not in (*sys.stdlib_module_names, "scitool"):
                providers = distributions.get(library, [library])  # Triton is installed only on Linux.
                assert {each.lower().replace("_", "-") for each in providers} & set(words), name
                assert not any(part.startswith("_") for part in inner), name


@pytest.mark.parametrize(
    ("commands", "banned"),
    [
        (["--help", "reconstruct --help", "train sidert --help"], {"numpy", "torch", "numba", "cv2", "scipy"}),
        (
            [
                "simulate --size 32x32",
                "reconstruct raw.mat --mask mask.mat --method gap-tv",
                "eval",
                "export truth.mat -o x.gif",
            ],
            {"torch"},
        ),
        (
            ["simulate --size 32x32 --snapshots 1", "reconstruct raw.mat --mask mask.mat --device cpu"],
            {"numba", "natsort", "scipy.fft", "scipy.optimize"},
        ),
    ],
)
def test_heavy_libraries_stay_unloaded(commands, banned):
    script = f"""
import sys
from scitool import cli
for command in {commands!r}:
    try:
        cli.run(command.split())
    except SystemExit as stop:
        assert not stop.code
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not banned & set(loaded.splitlines()[-1].split())
