"""Products of images with a few basis images, block by block. Images are (N, B, H, W), and bases (N, K, H, W).

A task is one row of blocks of one of the N.
"""

import numpy as np

from scitool.kernels.cpu.pixel_blocks import cell_sums, load_block, store_block
from scitool.kernels.cpu.runtime.kernel import kernel
from scitool.kernels.cpu.runtime.language import Floats4, Floats5
from scitool.kernels.cpu.simd import fill
from scitool.kernels.layout import BLOCK


@kernel
def block_products(task: int, images: Floats4, basis: Floats4, means: Floats5) -> None:
    """Fill `means`, (N, B, K, H/4, W/4), with the mean over each block of each image times each basis image."""
    (_, count, terms, rows, columns), (height, width) = means.shape, images.shape[2:]
    n, row = divmod(task, rows)
    for frame in range(count):
        for column in range(columns):
            corner = BLOCK * (row * width + column)
            own = load_block(images, (n * count + frame) * height * width + corner, width)
            for term in range(terms):
                a, b, c, d = cell_sums(own * load_block(basis, (n * terms + term) * height * width + corner, width))
                means[n, frame, term, row, column] = (a + b + c + d) * np.float32(1 / BLOCK**2)


@kernel
def combine(task: int, factors: Floats5, basis: Floats4, images: Floats4) -> None:
    """Fill `images` with the sum of the basis images, each times its factor in (N, B, K, H/4, W/4)."""
    (_, count, terms, rows, columns), (height, width) = factors.shape, images.shape[2:]
    n, row = divmod(task, rows)
    for frame in range(count):
        for column in range(columns):
            corner, total = BLOCK * (row * width + column), fill(0.0)
            for term in range(terms):
                part = load_block(basis, (n * terms + term) * height * width + corner, width)
                total = total + fill(factors[n, frame, term, row, column]) * part
            store_block(images, (n * count + frame) * height * width + corner, width, total)
