import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scenes import record

import scitool

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_arrays(capsys):
    runpy.run_path(str(EXAMPLES / "arrays.py"))
    assert "mask: fits" in capsys.readouterr().out
    assert len(scitool.load("disc.gif")) == 16


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
def test_rig_to_movie():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", EXAMPLES / "rig_to_movie.sh"], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert (done.returncode, "warning" in done.stderr) == (0, False), done.stderr
    assert record("frames.tif")["frame_times_ms"][10] == 26
    assert len(scitool.load("movie.mp4")) == 20


def test_the_walk_through_runs_as_written(cli):
    text = (EXAMPLES.with_name("docs") / "walkthrough.md").read_text("utf-8")
    Path("rig.toml").write_text(re.findall(r"```toml\n(.*?)```", text, re.S)[0])
    for command in re.findall(r"^scitool (\w+ .*|eval)$", text, re.M):
        assert "warning" not in cli(command).err, command
    first_cell = np.loadtxt("raw.traces.csv", delimiter=",", skiprows=1)[:16, 1:3]
    assert first_cell[first_cell[:, 1].argmax(), 0] == 9.5
    assert Path("figure.pdf").exists()


def test_plug_and_play_is_in_the_table_and_beats_a_still_picture(cli):
    cli("simulate --size 96x96 --snapshots 1")
    method = f"{EXAMPLES / 'plug_and_play.py'}:solve"
    means = json.loads(cli("compare raw.mat --mask mask.mat --json --method gap-tv --method", method).out)["mean"]
    meas, mask = scitool.load("raw.mat", "measurement"), scitool.load("mask.mat", "mask")
    still = np.broadcast_to(meas / mask.sum(0).clip(1), mask.shape)
    assert list(means) == ["gap-tv", method]
    assert means[method]["psnr"] > scitool.evaluate(still, scitool.load("truth.mat"))["psnr"] + 2
