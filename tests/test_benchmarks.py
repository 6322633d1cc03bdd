import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.known_answers import Case, checks_of

# A machine with a GPU often has little more than PyTorch, and no way to install the rest.
WITHOUT_FILE_LIBRARIES = """
import runpy, sys
for name in ("av", "hdf5storage", "imagecodecs", "tomli_w", "transformers"):
    sys.modules[name] = None
runpy.run_module("benchmarks.gpu", run_name="__main__")
"""


def test_the_gpu_command_can_be_rehearsed():
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_FILE_LIBRARIES, "--rehearse"],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "needs a CUDA device" in done.stdout
    assert all(f"| {name} |" in done.stdout for name in ("`unrolled`", "STFormer-S", "STFormer-B"))


@pytest.mark.parametrize(
    "case", [Case("Hadamard", "wheel", side=48), Case("half of the frames", "texture", 4, "GRBG", side=48)], ids=str
)
def test_known_answers_keep_the_rules(case):
    checks = [each for each in checks_of(case, (1000, 100)) if each.rule not in ("white", "too wide")]
    assert {each.rule for each in checks} == {"noise", "light", "clean", "default", "too narrow"}
    assert [each for each in checks if each.excess > 0] == []


@pytest.mark.parametrize(
    "case",
    [Case("one frame", "flash", 4, "RGGB"), Case("shifted", "particles", methods=(*Case.methods, "sparse"))],
    ids=str,
)
def test_a_capture_with_no_noise_scores_best(case):
    checks = [each for each in checks_of(case, (None, 1000)) if each.rule in ("light", "default")]
    assert checks and [each for each in checks if each.excess > 0] == []
