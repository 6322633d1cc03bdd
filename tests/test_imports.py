import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "scitool"
LAYERS = [
    "cli",
    "api",
    "training",
    "simulation",
    "reconstruction",
    "depth",
    "evaluation",
    "rendering",
    "weights",
    "io",
    "camera",
]


def test_imports_point_down_the_layers():
    def rank(name):
        return LAYERS.index(name) if name in LAYERS else len(LAYERS)

    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py", PACKAGE / "__main__.py"}:
        own = rank(path.relative_to(PACKAGE).with_suffix("").parts[0])
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("scitool"):
                assert all(rank(f"{node.module}.{each.name}".split(".")[1]) >= own for each in node.names), path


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
