"""The processor that kernels are compiled for. NUMBA_CPU_NAME and NUMBA_CPU_FEATURES can name a plainer one."""

import os

from llvmlite import binding


def _host_features() -> str:
    try:
        return binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system, and then goes by the processor's name.
        return ""


NAME = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
FEATURES = os.environ.get(
    "NUMBA_CPU_FEATURES", "" if os.environ.get("NUMBA_CPU_NAME") == "generic" else _host_features()
)
TRIPLE = binding.get_process_triple()


def compiles_for(feature: str) -> bool:
    """Return whether kernels may use a feature of the processor, by LLVM's name for it."""
    return f"+{feature}" in FEATURES.split(",")


def target_machine() -> binding.TargetMachine:
    """Return LLVM's description of the processor, for code that is loaded straight into memory."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(TRIPLE)
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(NAME, FEATURES, opt=3, reloc=relocation, codemodel="jitdefault", jit=True)
