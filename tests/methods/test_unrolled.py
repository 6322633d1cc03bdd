from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scenes import capture, psnr, record

import scitool
from scitool.camera.bayer import ORDERS
from scitool.methods.learned.inputs import network_inputs
from scitool.methods.learned.runs import Run
from scitool.methods.method import Snapshot
from scitool.methods.own_scale import Scale
from scitool.methods.unrolled import load_for_solving, load_network, shipped_name
from scitool.weights import checkpoint

GRAY = checkpoint.shipped("unrolled-gray")


def gain(meas, mask, truth, **options):
    learned, plain = (scitool.reconstruct(meas, mask, method, **options) for method in ("auto", "gap-tv"))
    return psnr(learned, truth) - psnr(plain, truth)


def snapshot(**options):
    meas, mask, _ = capture(**options)
    return Snapshot(meas / 255, mask, 0.0, options.get("bayer"))


@pytest.mark.parametrize(
    "options",
    [{"frames": 2}, {"frames": 5, "kind": "shifted"}, {"frames": 14, "kind": "gray", "noise": 20}, {"frames": 50}],
)
def test_one_set_of_weights_beats_gap_tv_on_any_rig(options):
    assert gain(*capture(size=(97, 110), **options)) > 1


@pytest.mark.parametrize("order", ORDERS)
def test_bayer_beats_gap_tv(order):
    assert gain(*capture(4, (65, 71), bayer=order), bayer=order) > 2


@pytest.mark.parametrize(("frames", "size"), [(1, (8, 8)), (3, (2, 3)), (70, (5, 40))])
def test_extreme_shapes(frames, size):
    mask = np.random.default_rng(0).uniform(0.2, 1, (frames, *size))
    np.testing.assert_allclose(scitool.reconstruct(mask.sum(0) * 100, mask), 100, atol=10)


@pytest.mark.parametrize("bayer", [None, "RGGB"])
def test_the_cpu_shortcuts_give_the_frames_of_the_plain_network(bayer):
    weights = checkpoint.load(checkpoint.shipped(shipped_name(bool(bayer))))
    one = snapshot(frames=3, size=(56, 72), bayer=bayer)
    inputs = network_inputs([Run([one, replace(one, gap=1.5)], [Scale(0, 1), Scale(0.1, 0.7)])], True)
    with torch.no_grad():
        quick, plain = load_for_solving(weights, "cpu")(inputs), load_network(weights)(inputs)
    assert (quick - plain).abs().mean() < 1e-5


def test_weights_pick_their_method_and_are_recorded(cli):
    cli("simulate --size 32x32 --snapshots 1")
    cli("reconstruct raw.mat --mask mask.mat --weights", checkpoint.shipped("stformer-s"))
    assert len(record("raw.stformer.tif")["settings"]["weights"]["sha256"]) == 64


def test_unsuitable_weights_are_refused(cli):
    cli("simulate --size 32x32 --snapshots 1")
    run = "reconstruct raw.mat --mask mask.mat"
    assert "another network: sidert" in cli.refuses(f"{run} --weights", checkpoint.shipped("sidert-dinov2"))
    assert "another network: unrolled" in cli.refuses(f"{run} --method stformer --weights", GRAY)
    assert "gray weights" in cli.refuses(f"{run} --bayer RGGB --weights", GRAY)
    good = checkpoint.load(GRAY)
    checkpoint.save(
        replace(good, path=Path("w.safetensors"), tensors=good.tensors | {"stages.1.read.bias": np.zeros(3)})
    )
    assert "stages.1.read.bias is 3, not 32" in cli.refuses(f"{run} --weights w.safetensors")


def test_every_shipped_file_has_a_card():
    shipped = list(GRAY.parent.glob("*.safetensors"))
    assert len(shipped) == 7
    for path in shipped:
        assert "scitool train" in path.with_suffix(".md").read_text("utf-8")


def test_a_mask_that_dips_below_zero_does_not_diverge():
    _, mask, truth = capture()
    mask[:, 20, 30] = -0.5 / 8
    assert psnr(scitool.reconstruct(scitool.simulate(truth, mask), mask), truth) > 33
