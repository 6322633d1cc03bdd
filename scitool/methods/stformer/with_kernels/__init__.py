"""Swaps compiled kernels into the plain STFormer. They give the same frames to rounding, and tests hold that."""

from scitool.core.devices import has_triton
from scitool.methods.stformer.network import STFormer
from scitool.methods.unrolled import with_kernels as unrolled_kernels
from scitool.methods.unrolled.network import UnrolledNetwork


def for_training(network: STFormer, device: str) -> None:
    """Swap in the kernels that have gradients."""
    for start in _starts(network):
        unrolled_kernels.for_training(start, device)
    if device == "cpu":
        from scitool.methods.stformer.with_kernels import cpu

        cpu.use_attention_kernel(network)
    elif has_triton(device):
        from scitool.methods.stformer.with_kernels import gpu

        gpu.use_kernels(network, device)


def for_solving(network: STFormer, device: str) -> None:
    """Swap in every kernel that the device can run. On a CPU, the network can then be neither trained nor saved."""
    if device != "cpu":
        for_training(network, device)
        return

    from scitool.methods.stformer.with_kernels import cpu

    for start in _starts(network):
        unrolled_kernels.for_solving(start, device)
    cpu.fuse_blocks(network)


def _starts(network: STFormer) -> list[UnrolledNetwork]:
    return [each for each in network.modules() if isinstance(each, UnrolledNetwork)]
