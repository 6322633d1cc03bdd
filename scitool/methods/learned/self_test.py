"""Trying a GPU's fast code beside the plain code before it is trusted, since cards and compilers differ."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from scitool.core.errors import warn

Trial = Callable[[], Sequence[Tensor]]


def agrees(fast: Trial, plain: Trial, tolerance: float, subject: str, remedy: str) -> bool:
    """Return whether each fast result is within `tolerance` of the plain one's size, and warn if one is not."""
    with torch.inference_mode(False), torch.enable_grad():
        expected = plain()
        try:
            pairs = zip(fast(), expected, strict=True)
            errors = [(own.float() - right).norm() / right.norm() for own, right in pairs]
            worst = float(torch.stack(errors).detach().max())
        except Exception as error:  # Each compiler and driver fails in its own way.
            warn(f"{subject} cannot run on this GPU ({type(error).__name__}: {str(error)[:200]}), so {remedy}.")
            return False
    if not worst <= tolerance:
        warn(f"{subject} is off by {worst:.1%} in a test on this GPU, so {remedy}.")
    return worst <= tolerance


def kernel_agrees(
    name: str, fast: Callable[..., Tensor], plain: Callable[..., Tensor], inputs: Sequence[Tensor], tolerance: float
) -> bool:
    """Return whether a kernel gives the plain result for small `inputs`, and their gradients where they take one."""

    def trial(function: Callable[..., Tensor]) -> Sequence[Tensor]:
        with torch.autocast(inputs[0].device.type, enabled=False):
            result = function(*inputs)
        slope = torch.arange(result.numel(), device=result.device).sin().view(result.shape).to(result.dtype)
        gradients = torch.autograd.grad(result, [each for each in inputs if each.requires_grad], slope)
        return [each.float() for each in (result, *gradients)]

    remedy = "plain PyTorch takes its place, which is slower"
    return agrees(lambda: trial(fast), lambda: trial(plain), tolerance, f"The Triton kernel for {name}", remedy)


@torch.inference_mode(False)
def sample(device: str, *shape: int, scale: float = 1.0) -> Tensor:
    """Return fixed random values that take a gradient. The caller's random numbers are left alone."""
    values = torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)), device="cpu")
    return (scale * values).to(device).requires_grad_()
