"""Triton kernels for a link's difference and its adjoint. Each thread takes one 4x4 block, so blocks are the last axis.

Frames are (N, B, H, W), shifts (N, B, L, 2, H/4, W/4), and the values on links (N, B, L, H, W). All are contiguous.
"""

import triton
import triton.language as tl

from scitool.methods.unrolled import links

BLOCKS = 64  # For each program.
WARPS = BLOCKS // 32
_OVERHANG, _SHARPNESS = tl.constexpr(links.OVERHANG), tl.constexpr(links.SHARPNESS)


@triton.jit
def _cubic(gap: tl.tensor) -> tl.tensor:
    gap = tl.minimum(tl.abs(gap), 2.0)
    near = ((_SHARPNESS + 2) * gap - (_SHARPNESS + 3)) * gap * gap + 1
    return tl.where(gap < 1, near, _SHARPNESS * (gap - 1) * (gap - 2) * (gap - 2))


@triton.jit
def _along(landing: tl.tensor, length: tl.tensor) -> tuple:
    """For one axis: the pixels that a block reads, (8, blocks), and its interpolation matrix, (4, 8, blocks)."""
    first, taps = tl.floor(landing), tl.arange(0, 8) - 1
    read = tl.minimum(tl.maximum(first.to(tl.int32)[None, :] + taps[:, None], 0), length - 1)
    steps = tl.arange(0, 4)[:, None, None] - taps[None, :, None]
    return read, _cubic((landing - first)[None, None, :] + steps)


@triton.jit(do_not_specialize=["blocks", "count", "rows", "columns"])
def along_links(
    frames: tl.tensor,
    on_links: tl.tensor,
    has_link: tl.tensor,
    shifts: tl.tensor,
    reaches: tl.tensor,
    blocks: tl.tensor,
    count: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    is_adjoint: tl.constexpr,
    size: tl.constexpr,
) -> None:
    """Write the differences of `frames` to `on_links`, or add the adjoint of `on_links` to `frames`."""
    block, link = tl.program_id(0) * size + tl.arange(0, size), tl.program_id(1)
    is_real, area, height, width = block < blocks, rows * columns, 4 * rows, 4 * columns
    frame, place, reach = block // area, block % area, tl.load(reaches + link).to(tl.int32)
    top, left = 4 * (place // columns), 4 * (place % columns)
    plane = frame * tl.num_programs(1) + link
    x = left + tl.load(shifts + 2 * plane * area + place, is_real, 0.0)
    y = top + tl.load(shifts + (2 * plane + 1) * area + place, is_real, 0.0)
    linked = is_real & (frame % count + reach >= 0) & (frame % count + reach < count)
    linked &= (x >= -_OVERHANG) & (x <= width - 4 + _OVERHANG) & (y >= -_OVERHANG) & (y <= height - 4 + _OVERHANG)
    read_x, across = _along(tl.where(linked, x, 0.0), width)
    read_y, down = _along(tl.where(linked, y, 0.0), height)

    # Columns come first, since Triton gives neighbouring threads to the first axis of a scattered access.
    taps, pixels = tl.arange(0, 8), tl.arange(0, 4)
    is_read = (taps[:, None, None] < 7) & (taps[None, :, None] < 7) & linked[None, None, :]
    landed = frames + (((frame + reach) * height)[None, None, :] + read_y[None, :, :]) * width + read_x[:, None, :]
    inside = (top[None, None, :] + pixels[None, :, None]) * width + left[None, None, :] + pixels[:, None, None]
    own = frames + (frame * height * width)[None, None, :] + inside
    values = on_links + (plane.to(tl.int64) * height * width)[None, None, :] + inside
    if is_adjoint:
        force = tl.load(values, linked[None, None, :], 0.0)
        wide = tl.sum(across[:, :, None, :] * force[:, None, :, :], 0)
        spread = tl.sum(wide[:, :, None, :] * down[None, :, :, :], 1)
        tl.atomic_add(landed, spread, is_read & (spread != 0), sem="relaxed")
        tl.atomic_add(own, -force, force != 0, sem="relaxed")
    else:
        short = tl.sum(tl.load(landed, is_read, 0.0)[:, None, :, :] * down[None, :, :, :], 2)
        moved = tl.sum(across[:, :, None, :] * short[None, :, :, :], 1)
        tl.store(values, moved - tl.load(own, linked[None, None, :], 0.0), is_real[None, None, :])
        tl.store(has_link + plane * area + place, linked.to(tl.float32), is_real)
