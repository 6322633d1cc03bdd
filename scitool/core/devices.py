"""Choosing where to compute. PyTorch is imported only if a GPU may be wanted."""

import functools
import re
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from typing import TYPE_CHECKING

from scitool.core.errors import ScitoolError, warn
from scitool.core.wording import option

if TYPE_CHECKING:
    import torch


def choose_device(requested: str) -> str:
    """Return a device that works, given `auto`, `cpu`, `cuda` or `cuda:N`."""
    name = requested.strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ScitoolError(f"{requested!r} is not a device. Use auto, cpu, cuda or cuda:N.")
    if name == "cpu":
        return name

    import torch

    present = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        fault = _fault_of("cuda") if present else None
        if fault:
            warn(f"The CPU is used, because {fault}")
        return "cuda" if present and not fault else "cpu"
    index = int(name.partition(":")[2] or 0)
    if index >= present:
        raise ScitoolError(
            f"Device {name} is not available: PyTorch {torch.__version__} sees {present} CUDA devices. "
            f"Use {option('device', 'cpu')}, or check the GPU's driver and install a CUDA build of PyTorch."
        )
    name = f"cuda:{index}" if ":" in name else name
    if fault := _fault_of(name):
        raise ScitoolError(f"Device {name} cannot be used, because {fault} Or use {option('device', 'cpu')}.")
    return name


@functools.cache
def _fault_of(device: str) -> str | None:
    """Try a small operation, and return why it failed. A build of PyTorch may see a card that it has no code for."""
    import torch

    try:
        torch.ones(2, device=device).add(1).sum().item()
    except RuntimeError as error:
        return (
            f"PyTorch {torch.__version__} cannot run on this GPU ({str(error).partition(chr(10))[0]}). "
            "Install a build of PyTorch that supports the card."
        )
    return None


def without_tf32(device: str) -> AbstractContextManager[object]:
    """Return a context in which float32 convolutions keep all their bits. On newer GPUs, cuDNN would round them."""
    if device == "cpu":
        return nullcontext()

    from torch.backends import cudnn

    return cudnn.flags(cudnn.enabled, cudnn.benchmark, cudnn.benchmark_limit, cudnn.deterministic, allow_tf32=False)


def parse_precision(text: str) -> str:
    """Return a precision that a user typed, in its usual spelling."""
    name = text.strip().lower()
    if name not in ("auto", "float32"):
        raise ScitoolError(
            f"{text!r} is not a precision to ask for. Use auto, which takes the fastest there is, or float32."
        )
    return name


def has_bfloat16(device: str) -> bool:
    """Return whether the device has bfloat16 in hardware, where it is faster than float32."""
    if device == "cpu":
        from llvmlite import binding

        return bool(binding.get_host_cpu_features().get("avx512bf16"))

    import torch

    return torch.cuda.is_bf16_supported(including_emulation=False)


@functools.cache
def has_triton(device: str) -> bool:
    """Return whether Triton can run here. It comes with PyTorch's CUDA builds for Linux, and needs Ampere or later."""
    import torch

    if device == "cpu" or not find_spec("triton") or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    try:
        import triton

        triton.runtime.driver.active.get_current_target()
    except Exception as error:  # It builds its launcher here, and each compiler fails in its own way.
        warn(f"Triton cannot start ({error}), so the GPU runs slower code. It needs a C compiler and Python's headers.")
        return False
    return True


@functools.lru_cache(maxsize=256)
def constant(values: tuple[float, ...], device: "torch.device") -> "torch.Tensor":
    """Return values that are kept on the device, since each copy to a GPU would wait for the work queued there."""
    import torch

    with torch.inference_mode(False):  # The cache may later serve training.
        return torch.tensor(values, device=device)


def to_device(tensor: "torch.Tensor", device: "str | torch.device") -> "torch.Tensor":
    """Copy a tensor to a device, through pinned memory so that it does not wait for the work queued there."""
    return tensor if str(device) == "cpu" or tensor.is_cuda else tensor.pin_memory().to(device, non_blocking=True)


def free_gpu_bytes(device: str) -> int:
    """Return what the driver has left, and what PyTorch holds but does not use."""
    import torch

    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
