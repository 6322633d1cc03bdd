import os
import runpy
import subprocess
import sys
from pathlib import Path

from scenes import record

import scitool

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_arrays(capsys):
    runpy.run_path(str(EXAMPLES / "arrays.py"))
    assert "mask: fits" in capsys.readouterr().out
    assert len(scitool.load("disc.gif")) == 16


def test_rig_to_movie():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", EXAMPLES / "rig_to_movie.sh"], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert (done.returncode, "warning" in done.stderr) == (0, False), done.stderr
    assert record("frames.tif")["frame_times_ms"][10] == 26
    assert len(scitool.load("movie.mp4")) == 20
