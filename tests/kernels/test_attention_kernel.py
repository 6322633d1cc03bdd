import pytest
import torch
from torch.nn import functional

from scitool.kernels.cpu.attention import Attend
from scitool.methods.stformer import attention
from scitool.methods.stformer.attention import HEADS, attend


@pytest.fixture(params=[1, 3])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(
    ("length", "depth", "kinds"), [(49, 16, 2), (49, 64, 4), (49, 3, 2), (8, 8, 1), (1, 8, 1), (2, 1, 1), (70, 24, 1)]
)
def test_the_kernel_and_its_gradient_match_pytorch(length, depth, kinds, threads):
    torch.manual_seed(0)
    qkv = torch.randn(8, length, 3 * HEADS * depth, requires_grad=True)
    bias = torch.randn(HEADS, length, length, requires_grad=True)
    regions, slope = torch.randint(3, (kinds, length)), torch.randn(8, length, HEADS * depth)
    own, expected = (
        (out := function(qkv, bias, regions), *torch.autograd.grad(out, (qkv, bias), slope))
        for function in (Attend.apply, attend)
    )
    torch.testing.assert_close(own, expected, atol=2e-4, rtol=1e-4)


def test_no_fused_call_gets_more_sequences_than_cuda_can_launch(monkeypatch):
    torch.manual_seed(0)
    arguments = torch.randn(9, 5, 3 * HEADS * 2), torch.randn(HEADS, 5, 5), torch.randint(3, (3, 5))
    whole, fused, sizes = attend(*arguments), functional.scaled_dot_product_attention, []

    def counting(query, *others, **options):
        sizes.append(len(query))
        return fused(query, *others, **options)

    assert attention._MAX_FUSED_BATCH <= 65_535
    monkeypatch.setattr(attention, "_MAX_FUSED_BATCH", 4)
    monkeypatch.setattr(functional, "scaled_dot_product_attention", counting)
    torch.testing.assert_close(attend(*arguments), whole)
    assert sizes == [4, 4, 1]
