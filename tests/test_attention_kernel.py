import pytest
import torch

from scitool.reconstruction.attention_kernel import Attend
from scitool.reconstruction.stformer_attention import HEADS, attend_on_gpu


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
        (out := attend(qkv, bias, regions), *torch.autograd.grad(out, (qkv, bias), slope))
        for attend in (Attend.apply, attend_on_gpu)
    )
    torch.testing.assert_close(own, expected, atol=2e-4, rtol=1e-4)
