import ast
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from scenes import capture

import scitool

MEAS, MASK, TRUTH = capture(4, (32, 40))
SOLVING = ("method", "weights", "bayer", "peak", "noise", "iterations", "tv_weight", "device", "progress")
CALLS = {
    scitool.solve: ({"meas": MEAS, "mask": MASK, "method": "gap-tv"}, SOLVING),
    scitool.simulate: ({"frames": TRUTH, "mask": MASK}, ("bayer", "noise", "seed")),
    scitool.check_mask: ({"meas": MEAS, "mask": MASK}, ("bayer",)),
    scitool.evaluate: ({"frames": TRUTH, "truth": TRUTH}, ("peak", "bayer")),
    scitool.export: ({"frames": TRUTH, "path": "x.gif"}, ("fps",)),
    scitool.load: ({"path": "x.npy"}, ("role", "profile")),
    scitool.estimate_depth: ({"rgb": TRUTH[0], "encoder": "nowhere"}, ("focal_length", "weights", "device")),
}


@pytest.mark.parametrize("function", CALLS)
@pytest.mark.parametrize("bad", ["a", -1, float("nan"), [["a"], [2, 3]], object()])
def test_any_bad_argument_gets_a_message_with_no_flag(function, bad):
    given, optional = CALLS[function]
    for name in {*given, *optional} - ({"path"} if bad == "a" else set()):
        with pytest.raises(scitool.ScitoolError) as raised:
            function(**given | {name: bad})
        assert "--" not in str(raised.value)


def flags_in(node):
    """Those in messages, unless they are what `for_caller` tells a command."""
    if (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)) or getattr(node, "arg", None) == "command":
        return []
    if isinstance(node, ast.Constant):
        return re.findall(r"--[a-z-]+", str(node.value))
    return [flag for child in ast.iter_child_nodes(node) for flag in flags_in(child)]


def test_no_message_that_a_function_can_reach_spells_out_a_flag():
    package = Path(scitool.__file__).parent
    folders = ("methods", "pipeline", "analysis", "depth", "weights", "core", "io/formats", "io/discovery")
    files = {path for folder in folders for path in (package / folder).rglob("*.py")}
    for path in files - {package / "pipeline/cluster.py"} | {package / "calibration/mask_fit.py"}:
        assert not flags_in(ast.parse(path.read_text("utf-8"))), path


def test_a_name_that_looks_like_a_flag_stays_as_it_is():
    with pytest.raises(scitool.ScitoolError, match="run --peak 2"):
        scitool.load("run --peak 2.npy")


def test_masked_pixels_are_left_out():
    bad = np.random.default_rng(0).random(MEAS.shape) < 0.05
    expected = scitool.reconstruct(MEAS * ~bad, MASK * ~bad, "gap-tv", peak=255, noise=0)
    spoilt_meas = np.ma.array(np.where(bad, np.nan, MEAS), mask=bad)
    spoilt_mask = np.ma.array(np.where(bad, 99, MASK), mask=np.broadcast_to(bad, MASK.shape))
    for meas, mask in ((spoilt_meas, MASK), ([spoilt_meas], MASK), (MEAS + 1000 * bad, spoilt_mask)):
        np.testing.assert_allclose(scitool.reconstruct(meas, mask, "gap-tv", peak=255, noise=0), expected, atol=0.5)
    with pytest.raises(scitool.ScitoolError, match="truth has masked values"):
        scitool.evaluate(TRUTH, np.ma.masked_greater(TRUTH, 200))


def test_tensors_and_numpy_scalars_do_as_well():
    expected = scitool.reconstruct(MEAS, MASK, "gap-tv", peak=255, iterations=5)
    options = {"peak": np.uint8(255), "iterations": np.int64(5), "device": torch.device("cpu")}
    frames = scitool.reconstruct(torch.tensor(MEAS, requires_grad=True), torch.tensor(MASK) > 0, "gap-tv", **options)
    np.testing.assert_array_equal(frames, expected)


def test_swapped_arguments_and_a_wholly_masked_measurement_are_named():
    with pytest.warns(scitool.ScitoolWarning) as said:
        scitool.reconstruct(MASK, MEAS, "gap-tv")
    assert "swapped" in str(said[0].message)
    with pytest.raises(scitool.ScitoolError, match="masked at every pixel"):
        scitool.reconstruct(np.ma.array(MEAS, mask=True), MASK)
