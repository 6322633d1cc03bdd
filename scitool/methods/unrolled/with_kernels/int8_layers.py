"""Twins of the unrolled network's large layers that run in 8-bit integers. They change their features in place."""

from torch import Tensor, nn

from scitool.core.threads import thread_count
from scitool.kernels.cpu import int8_layers as int8_kernel
from scitool.methods.unrolled.layers import Block, Coarse, Reader
from scitool.methods.unrolled.with_kernels.cpu_layers import empty, values_of


def use_int8_layers(module: nn.Module) -> None:
    """Swap in the twins. The layers that write images stay float32, or their rounding would reach the frames."""
    for name, child in module.named_children():
        use_int8_layers(child)
        if isinstance(child, Block):
            setattr(module, name, _Layers(child.space, child.time))
        elif isinstance(child, Reader):
            setattr(module, name, _Layers(child))
        elif isinstance(child, Coarse):
            setattr(module, name, _Coarse(child))


def _layer_of(plain: nn.Conv2d, outputs: slice = slice(None)) -> int8_kernel.Layer:
    return int8_kernel.layer_of(values_of(plain.weight)[outputs], values_of(plain.bias)[outputs])


class _Layers(nn.Module):
    """A convolution over space, perhaps a ReLU and one over time, and a sum."""

    kernels = (int8_kernel.add_bands,)

    def __init__(self, space: nn.Conv2d, time: nn.Conv2d | None = None) -> None:
        super().__init__()
        self._space, self._time = _layer_of(space), _layer_of(time) if time else None

    def forward(self, source: Tensor, base: Tensor | None = None) -> Tensor:
        features = (source if base is None else base).expand(*source.shape[:-1], -1).contiguous()
        int8_kernel.add_layers(values_of(source), features.numpy(), self._space, self._time, thread_count())
        return features


class _Coarse(nn.Module):
    kernels = (int8_kernel.add_resized,)

    def __init__(self, plain: Coarse) -> None:
        super().__init__()
        self.blocks, half = plain.blocks, plain.up.out_channels // 2
        self._down, self._up = _layer_of(plain.down), [_layer_of(plain.up, slice(at, at + half)) for at in (0, half)]

    def forward(self, features: Tensor) -> Tensor:
        batch, count, height, width, channels = features.shape
        fine, coarse = features.flatten(0, 1).numpy(), empty(batch, count, height // 2, width // 2, 2 * channels)
        int8_kernel.shrink(fine, coarse.zero_().flatten(0, 1).numpy(), self._down)
        int8_kernel.add_enlarged(values_of(self.blocks(coarse).flatten(0, 1)), fine, *self._up)
        return features
