"""The default in 8-bit integers."""

import copy

import pytest
import torch
from scenes import capture, psnr, record
from torch import nn

import scitool
from scitool.kernels.cpu import int8_layers
from scitool.kernels.cpu.byte_products import HAS_VNNI
from scitool.methods.unrolled.layers import Block, Coarse, Reader
from scitool.methods.unrolled.with_kernels.int8_layers import use_int8_layers

needs_vnni = pytest.mark.skipif(not HAS_VNNI, reason="This CPU has no VNNI instructions.")


def twin_of(plain):
    holder = nn.Sequential(copy.deepcopy(plain))
    use_int8_layers(holder)
    return holder[0]


@needs_vnni
@torch.no_grad()
@pytest.mark.parametrize("size", [(1, 1, 2, 2), (2, 2, 6, 10), (1, 5, 14, 18)])
def test_each_layer_is_within_rounding_of_its_plain_twin(size):
    torch.manual_seed(0)
    features = torch.randn(*size, 32)
    for plain, given in ((Block(32), []), (Coarse(32, False), []), (Reader(6, 32), [torch.randn(*size, 24)])):
        expected = plain(*given, features)
        assert (twin_of(plain)(*given, features.clone()) - expected).std() < 0.03 * (expected - features).std()


@needs_vnni
@torch.no_grad()
def test_neither_threads_nor_a_far_flash_change_a_row():
    torch.manual_seed(0)
    plain, features = Block(32), torch.randn(1, 3, 9, 8, 32)
    layers = [
        int8_layers.layer_of(each.weight.detach().numpy(), each.bias.detach().numpy()) for each in plain.children()
    ]
    expected = twin_of(plain)(features.clone())
    features[0, 1, 0] *= 1e4
    for bands in (1, 4, 20):
        found = features.numpy().copy()
        int8_layers.add_layers(found, found, *layers, bands)
        assert (found == expected.numpy())[:, :, 2:].all()


@needs_vnni
@pytest.mark.parametrize("bayer", [None, "RGGB"])
def test_int8_costs_nothing(bayer):
    meas, mask, truth = capture(size=(64, 64), bayer=bayer)
    quick, exact = (
        scitool.reconstruct(meas, mask, bayer=bayer, device="cpu", precision=p) for p in ("auto", "float32")
    )
    assert (quick != exact).any()
    assert psnr(quick, truth) == pytest.approx(psnr(exact, truth), abs=0.15)


def test_the_record_names_the_precision(cli):
    cli("simulate --size 32x32 --snapshots 1")
    cli("reconstruct raw.mat --mask mask.mat --device cpu -o x.npy")
    settings = record("x.npy")["settings"]
    assert settings["precision"] == ("int8" if HAS_VNNI else "float32")
