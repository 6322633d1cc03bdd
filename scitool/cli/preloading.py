"""Loading PyTorch's machine code on another core, ahead of its import, of which that is a fifth."""

import ctypes
import importlib
import os
import sys
import threading
from importlib.util import find_spec
from pathlib import Path

# The system loads one library at a time, so importing a compiled module meanwhile would wait. These go first.
_COMPILED_MODULES = (
    "array",
    "unicodedata",
    "numpy.random",
    "cv2",
    "scitool.kernels.cpu.runtime.processor",
    "scipy",
    "PIL.ImageFont",
)
_CPU_BUILD = {"libtorch_cpu.so", "libtorch_global_deps.so", "libtorch_python.so"}


def preload_torch() -> None:
    """Begin to load PyTorch, if it is a CPU build for Linux. Other builds find their libraries in their own ways."""
    if sys.platform != "linux" or "torch" in sys.modules or not (found := find_spec("torch")) or not found.origin:
        return
    folder = Path(found.origin).with_name("lib")
    if {path.name for path in folder.glob("libtorch_*.so")} == _CPU_BUILD:
        for name in _COMPILED_MODULES:
            importlib.import_module(name)
        threading.Thread(target=_load, args=[ctypes.CDLL(None), folder]).start()


def _load(libc: ctypes.CDLL, folder: Path) -> None:
    """Load the libraries as PyTorch does. If one fails here, PyTorch's import tries again and says why."""
    # Unlike `ctypes.CDLL`, a call to `dlopen` lets other threads run.
    libc.dlopen(os.fsencode(folder / "libtorch_global_deps.so"), os.RTLD_NOW | os.RTLD_GLOBAL)
    libc.dlopen(os.fsencode(folder / "libtorch_cpu.so"), os.RTLD_NOW)
