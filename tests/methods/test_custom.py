"""A user's own method."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scenes import capture, record

import scitool

MINE = """
from pathlib import Path

import numpy as np

calls = []


def solve(meas, mask):
    calls.append(1)
    if len(calls) > 2 and Path("trip").exists():
        raise OSError("my own fault")
    return np.broadcast_to(meas / np.maximum(mask.sum(0), 0.01), mask.shape)
"""
RUN = "reconstruct raw.mat --mask mask.mat --no-preview --method"


def still(meas, mask):
    return np.broadcast_to(meas / np.maximum(mask.sum(0), 0.01), mask.shape)


@pytest.fixture
def files(cli):
    cli("simulate --size 40x32")
    Path("mine.py").write_text(MINE)
    yield scitool.load("raw.mat", "measurement"), scitool.load("mask.mat", "mask")
    sys.modules.pop("mine", None)


def test_it_gets_the_masks_own_values_with_white_at_one_and_may_change_them():
    _, mask, truth = capture(kind="gray", snapshots=2)
    mask, seen = 0.4 * mask, []
    meas = scitool.simulate(truth, mask)

    def spoiler(y, patterns):
        seen.append((y.copy(), patterns.copy()))
        frames = torch.tensor(still(y, patterns), requires_grad=True).double()
        y[:], patterns[:] = 0, 0
        return frames

    result = scitool.solve(meas, mask, spoiler, peak=255)
    for (y, patterns), expected in zip(seen, meas, strict=True):
        assert (type(y), y.dtype, patterns.dtype) == (np.ndarray, np.float32, np.float32)
        np.testing.assert_allclose(y, expected / 255, rtol=1e-5)
        np.testing.assert_allclose(patterns, mask, rtol=1e-5)
    np.testing.assert_allclose(scitool.simulate(result.frames, mask), meas, rtol=1e-4)
    assert result.method == "spoiler"


def test_bayer_goes_plane_by_plane():
    mask = np.ones((2, 9, 11))
    frames = scitool.reconstruct(
        scitool.simulate(np.full((2, 9, 11, 3), (90, 50, 10)), mask, bayer="GBRG"), mask, still, bayer="GBRG"
    )
    np.testing.assert_allclose(frames, np.full((2, 9, 11, 3), (90, 50, 10)), rtol=1e-4)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda meas, mask: np.moveaxis(mask, 0, -1), "returned the shape 48x64x8. .* 8x48x64, time first"),
        (lambda meas, mask: mask * np.nan, "NaN or infinite"),
        (lambda meas, mask: None, "returned None"),
        (lambda meas, mask: (mask, [1.0]), "returned a tuple"),
        (lambda meas, mask: mask * 1j, "not all real"),
    ],
)
def test_a_wrong_result_is_named(function, message):
    with pytest.raises(scitool.ScitoolError, match=message):
        scitool.reconstruct(*capture()[:2], function)


def test_its_exception_reaches_a_caller_unchanged():
    def broken(meas, mask):
        return 1 / 0

    with pytest.raises(ZeroDivisionError) as raised:
        scitool.reconstruct(*capture()[:2], broken)
    assert raised.traceback[-1].name == "broken"


@pytest.mark.parametrize("method", ["mine.py:solve", "mine:solve"])
def test_the_command_names_and_records_it(cli, files, method):
    cli(f"{RUN} {method}")
    np.testing.assert_array_equal(scitool.load("raw.solve.tif"), scitool.reconstruct(*files, still))
    made = record("raw.solve.tif")
    assert (made["method"], Path(made["settings"]["code"]["path"]).name) == ("solve", "mine.py")
    assert len(made["settings"]["code"]["sha256"]) == 64


def test_its_traceback_is_shown_and_the_run_resumes_unless_its_code_changed(cli, files):
    Path("trip").touch()
    stopped = cli.run(f"{RUN} mine.py:solve")
    assert stopped.code == 1
    assert stopped.err.count('File "') == 1
    assert 'mine.py", line 12, in solve' in stopped.err
    assert "OSError: my own fault" in stopped.err
    Path("trip").unlink()
    Path("mine.py").write_text(MINE + "# edited")
    assert "has changed" in cli.run(f"{RUN} mine.py:solve --resume").err
    Path("mine.py").write_text(MINE)
    assert "from snapshot 2" in cli(f"{RUN} mine.py:solve --resume").err
    np.testing.assert_array_equal(scitool.load("raw.solve.tif"), scitool.reconstruct(*files, still))


def test_workers_run_it_with_its_neighbouring_modules(spawn, files):
    Path("lab").mkdir()
    Path("mine.py").rename("lab/helper.py")
    Path("lab/method.py").write_text("from helper import solve")
    process = spawn(f"{RUN} lab/method.py:solve --workers 1")
    assert process.wait(120) == 0, process.communicate()
    np.testing.assert_array_equal(scitool.load("raw.solve.tif"), scitool.reconstruct(*files, still))


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("gone.py:solve", "gone.py does not exist"),
        ("gone.deeper:solve", "no module gone.deeper"),
        ("mine.py:slove", "no function slove. Name one of solve"),
        ("mine.py", "FILE.py:FUNCTION"),
        ("mine.py:", "FILE.py:FUNCTION"),
        ("mine.py:solve --iterations 3", "belong to GAP-TV"),
        ("mine.py:solve --weights w.pth", "scitool's own networks"),
    ],
)
def test_mistakes_in_naming_it(cli, files, method, message):
    assert message in cli.refuses(f"{RUN} {method}")


def test_a_file_that_cannot_be_imported_shows_why(cli, files):
    Path("mine.py").write_text("import not_installed_here")
    assert "No module named 'not_installed_here'" in cli.run(f"{RUN} mine.py:solve").err
