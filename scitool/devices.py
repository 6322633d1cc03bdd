"""Choosing where to compute. PyTorch is imported only if a GPU may be wanted."""

import re

from scitool.errors import ScitoolError


def choose_device(requested: str) -> str:
    """`auto`, `cpu`, `cuda` or `cuda:N` -> a device that exists."""
    name = requested.strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ScitoolError(f"{requested!r} is not a device. Use auto, cpu, cuda or cuda:N.")
    if name == "cpu":
        return name

    import torch

    present = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        return "cuda" if present else "cpu"
    index = int(name.partition(":")[2] or 0)
    if index >= present:
        raise ScitoolError(
            f"Device {name} is not available: PyTorch {torch.__version__} sees {present} CUDA devices. "
            "Use --device cpu, or check the GPU's driver and install a CUDA build of PyTorch."
        )
    return f"cuda:{index}" if ":" in name else name
