"""The GPU's kernels against the plain code. Without a GPU, Triton's interpreter runs them."""

from copy import deepcopy

import pytest
import torch
from test_correspondences import assert_matches_pytorch, assert_shifts_get_their_gradient
from torch.nn import functional

from scitool.methods.stformer.attention import HEADS, attend
from scitool.methods.stformer.network import Architecture, STFormer

pytest.importorskip("triton", reason="needs Triton, which is built only for Linux")

from scitool.kernels.gpu.attention import Attend
from scitool.kernels.gpu.layer_norm import Normalise
from scitool.methods.stformer.with_kernels import gpu
from scitool.methods.unrolled.with_kernels.gpu_motion import GpuCorrespondences

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def seeded_on_device():
    torch.manual_seed(0)
    with torch.device(DEVICE):
        yield


def with_gradients(function, inputs, slope):
    result = function(*inputs)
    gradients = torch.autograd.grad(result, [each for each in inputs if each.requires_grad], slope.to(result.dtype))
    return [each.float() for each in (result, *gradients)]


@pytest.mark.parametrize(("count", "height", "width", "speed"), [(5, 12, 16, 2), (1, 4, 4, 1), (4, 8, 12, 9)])
def test_correspondences_and_their_gradients(count, height, width, speed):
    assert_matches_pytorch(GpuCorrespondences, count, height, width, speed)


def test_the_shifts_get_nearly_the_gradient_that_pytorch_gives():
    assert_shifts_get_their_gradient(GpuCorrespondences)


def test_shifts_that_are_not_numbers_match_nothing():
    shifts = torch.tensor([torch.nan, torch.inf, -torch.inf, 1e30, -1e30, torch.nan]).view(6, 1, 1, 1)
    sums = GpuCorrespondences(shifts.expand(1, 4, 6, 2, 2, 2)).block_sums(torch.rand(1, 4, 8, 8))
    assert not torch.stack(sums).any()


@pytest.mark.parametrize(
    ("sequences", "length", "depth", "kinds"),
    [(18, 49, 16, 2), (4, 49, 64, 4), (9, 8, 8, 1), (7, 14, 8, 1), (3, 1, 32, 1), (2, 64, 8, 1)],
)
def test_attention_and_its_gradients(sequences, length, depth, kinds):
    qkv = (torch.randn(sequences, length, 3 * HEADS * depth) / 2).half().requires_grad_()
    inputs = qkv, torch.randn(HEADS, length, length, requires_grad=True), torch.randint(3, (kinds, length))
    slope = torch.randn(sequences, length, HEADS * depth)
    plain = with_gradients(lambda qkv, *others: attend(qkv.float(), *others), inputs, slope)
    torch.testing.assert_close(with_gradients(Attend.apply, inputs, slope), plain, atol=0.01, rtol=0.01)


@pytest.mark.parametrize("width", [64, 256])
def test_normalising_and_its_gradients(width):
    inputs = [(3 + torch.randn(shape)).requires_grad_() for shape in ((3, 47, width), (width,), (width,))]
    slope = torch.randn(3, 47, width)
    plain = with_gradients(lambda tokens, *others: functional.layer_norm(tokens, (width,), *others), inputs, slope)
    torch.testing.assert_close(with_gradients(Normalise.apply, inputs, slope), plain, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_stformer_keeps_its_result_and_its_checkpoint():
    plain, volumes = STFormer(Architecture(layers=1)), torch.randn(1, 2, 16, 8, 1)
    gpu.use_kernels(own := deepcopy(plain), DEVICE)
    assert own.layers[0].blocks[0].attn.attend is not attend
    torch.testing.assert_close(own.state_dict(), plain.state_dict())
    expected = plain.transform(volumes)
    with torch.autocast(DEVICE, torch.float16):
        torch.testing.assert_close(own.transform(volumes), expected, atol=0.05 * float(expected.std()), rtol=0)
