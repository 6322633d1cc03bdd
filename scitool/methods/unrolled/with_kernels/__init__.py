"""Swaps compiled kernels into the plain network. They give the same frames to rounding, and tests hold that."""

from scitool.core.devices import has_triton
from scitool.kernels.cpu.runtime.kernel import prepare
from scitool.methods.learned.network import VideoNetwork
from scitool.methods.unrolled.layers import Architecture
from scitool.methods.unrolled.network import UnrolledNetwork


def for_training(network: VideoNetwork, device: str) -> None:
    """Swap in the kernels that have gradients, which are those that follow motion."""
    if not isinstance(network, UnrolledNetwork):
        return
    if device == "cpu":
        from scitool.methods.unrolled.with_kernels import cpu_motion

        network.tracker = cpu_motion.TRACKER
        prepare(cpu_motion.SOLVING_KERNELS)
    elif has_triton(device):
        from scitool.methods.unrolled.with_kernels import gpu_motion

        if gpu_motion.is_trusted(device):
            network.tracker = gpu_motion.TRACKER


def for_solving(network: VideoNetwork, device: str, in_int8: bool = False) -> None:
    """Swap in every kernel that the device can run. On a CPU, the network can then be neither trained nor saved."""
    for_training(network, device)
    if device == "cpu":
        from scitool.methods.unrolled.with_kernels import cpu_layers, int8_layers

        if in_int8 and suits_int8(network.architecture):  # A cluster's worker may be unlike its client.
            int8_layers.use_int8_layers(network)
        cpu_layers.use_layer_kernels(network)
        prepare(kernel for twin in network.modules() for kernel in getattr(twin, "kernels", ()))


def suits_int8(architecture: Architecture) -> bool:
    """Return whether this CPU can run such a network in 8-bit integers. Format 1's layout stays in float32."""
    from scitool.kernels.cpu.byte_products import COLUMNS, HAS_VNNI

    return HAS_VNNI and architecture.linked and architecture.width % COLUMNS == 0
