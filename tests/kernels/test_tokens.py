"""The 8-bit layers of a transformer, and the edge filter, against plain arithmetic."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

from scitool.kernels.cpu import token_layers
from scitool.kernels.cpu.edge_filter import smooth_pairs
from scitool.kernels.cpu.token_attention import attention
from scitool.kernels.cpu.token_products import HAS_AVX2

needs_avx2 = pytest.mark.skipif(not HAS_AVX2, reason="needs an x86 processor with AVX2")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def error(values, exact):
    return np.std(values - exact) / np.std(exact)


@needs_avx2
@pytest.mark.parametrize(("count", "inputs", "outputs"), [(1, 16, 7), (13, 48, 40), (300, 384, 96)])
def test_a_linear_layer_and_its_gelu(count, inputs, outputs):
    values, weight, bias = 1 + normal(count, inputs), normal(outputs, inputs) / inputs**0.5, normal(outputs)
    matrix = token_layers.matrix_of(weight, bias)
    plain, activated = (token_layers.linear(values, matrix, then_gelu)[:, :outputs] for then_gelu in (False, True))
    assert error(plain, values @ weight.T + bias) < 0.02
    np.testing.assert_allclose(activated, functional.gelu(torch.from_numpy(plain)), atol=1e-3)
    np.testing.assert_array_equal(token_layers.linear(values[-1:], matrix)[:, :outputs], plain[-1:])


@needs_avx2
def test_the_largest_products_do_not_saturate_without_vnni():
    script = """
import numpy as np
from scitool.kernels.cpu.token_layers import linear, matrix_of
values, weight = np.ones((2, 64), np.float32), np.ones((32, 64), np.float32)
values[0, 0], weight[1], weight[2] = 0, -1, 0
out = linear(values, matrix_of(weight, np.zeros(32, np.float32)))
np.testing.assert_allclose(out, values @ weight.T, rtol=0.01, atol=1e-6)
"""
    plain = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | plain, check=True)


@needs_avx2
@pytest.mark.parametrize(("count", "keys", "heads", "depth"), [(5, 1, 1, 16), (141, 70, 2, 48), (20, 300, 3, 64)])
def test_attention(count, keys, heads, depth):
    width = heads * depth
    queries, memory = normal(count, width + 16), 3 + normal(keys, 2 * width)
    parts = (queries[:, :width], memory[:, :width], memory[:, width:])
    split = (torch.from_numpy(each).unflatten(1, (heads, depth)).transpose(0, 1) for each in parts)
    exact = functional.scaled_dot_product_attention(*split).transpose(0, 1).numpy()
    assert error(attention(queries, memory, 0, width, heads, depth), exact) < 0.03


@pytest.mark.parametrize(("down", "across"), [(2, 0), (0, 3), (32, 0), (0, 32)])
def test_the_edge_filter(down, across):
    values, colours = normal(9, 21), normal(3, 9, 21) / 3
    near, far = np.s_[..., : -down or None, : -across or None], np.s_[..., down:, across:]
    gap = values[far] - values[near]
    weight = (1 + gap**2 + np.square(colours[far] - colours[near]).sum(0)) ** -2
    pull, total = np.zeros_like(values), np.ones_like(values)
    for side, sign in ((near, 1), (far, -1)):
        pull[side] += sign * weight * gap
        total[side] += weight
    np.testing.assert_allclose(smooth_pairs(values, colours, down, across), values + pull / total, atol=1e-5)
