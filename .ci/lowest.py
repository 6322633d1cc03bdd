"""Run the file tests on the lowest versions that pyproject.toml allows. Use the Python of the project's .venv.

The old versions go into a temporary folder that comes first on the path. The networks' libraries stay as they are,
since no file test depends on their versions, and an old PyTorch is a download of several GB.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KEPT = ("torch", "transformers", "huggingface_hub")
SLOW_LEFT_OUT = "not (test_profiles or test_journal or no_room)"  # These run networks, or many processes.


def lowest_versions() -> list[str]:
    """Return each requirement of the package and of its extra `cameras`, pinned to its lower bound."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["cameras"]
    return [each.partition(",")[0].replace(">=", "==") for each in requirements if not each.startswith(KEPT)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        install = ["pip", "install", "--quiet", "--no-compile", "--no-warn-conflicts", "--target", folder]
        subprocess.run([sys.executable, "-m", *install, *lowest_versions()], check=True)
        environment = os.environ | {"PYTHONPATH": folder, "NUMBA_CACHE_DIR": str(Path(folder, "compiled"))}
        environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # A new version may list a plug-in that the old lacks.
        tests = ["pytest", "tests/io", "-o", "addopts=-ra", "-k", SLOW_LEFT_OUT]
        sys.exit(subprocess.call([sys.executable, "-m", *tests], cwd=ROOT, env=environment))
