"""Compile every Triton kernel for named GPUs, with none present. It runs apart, since the tests interpret Triton."""

import importlib
import pkgutil

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from scitool.kernels import gpu
from scitool.kernels.gpu import attention, correspondences, layer_norm

KERNELS = {
    correspondences.along_pairs: (
        ["*fp32"] * 4 + ["*i64"] + ["i32"] * 4,
        [{"is_adjoint": each, "size": correspondences.BLOCKS} for each in (False, True)],
    ),
    attention._kernel: (
        ["*fp16", "*fp32", "*i32", "*fp16", "*fp16", "*fp32"] + ["i32"] * 3,
        [{"depth": 8, "padded_depth": 16, "tiles": 16, "is_gradient": each} for each in (False, True)],
    ),
    layer_norm._kernel: (
        ["*fp16", "*fp32", "*fp32", "*fp16", "*fp16", "*fp32", "i32"],
        [{"width": 64, "rows": 128, "is_gradient": each} for each in (False, True)],
    ),
}

if __name__ == "__main__":
    modules = {importlib.import_module(f"{gpu.__name__}.{each.name}") for each in pkgutil.iter_modules(gpu.__path__)}
    assert {each.__name__ for each in modules} == {kernel.fn.__module__ for kernel in KERNELS}, (
        "A kernel is not listed."
    )
    for kernel, (types, variants) in KERNELS.items():
        for constants in variants:
            signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
            for capability in (86, 90):
                compiled = triton.compile(ASTSource(kernel, signature, constants), GPUTarget("cuda", capability, 32))
                print(capability, len(compiled.asm["cubin"]))
