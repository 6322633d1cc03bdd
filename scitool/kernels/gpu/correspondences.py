"""Triton kernels for the difference along correspondences, and its adjoint. Each thread takes one 4x4 block.

Frames are (runs, T, H, W), shifts (runs, T, L, 2, H/4, W/4), and the differences (runs, T, L, H, W), for L pairs of
frames. All are contiguous.
"""

from dataclasses import dataclass

import torch
import triton
import triton.language as tl
from torch import Tensor

from scitool.core.devices import constant
from scitool.kernels.layout import OVERHANG, SHARPNESS

BLOCKS = 64  # For each program.
WARPS = BLOCKS // 32
_OVERHANG, _SHARPNESS = tl.constexpr(OVERHANG), tl.constexpr(SHARPNESS)


@triton.jit
def _cubic(gap: tl.tensor) -> tl.tensor:
    gap = tl.minimum(tl.abs(gap), 2.0)
    near = ((_SHARPNESS + 2) * gap - (_SHARPNESS + 3)) * gap * gap + 1
    return tl.where(gap < 1, near, _SHARPNESS * (gap - 1) * (gap - 2) * (gap - 2))


@triton.jit
def _along(landing: tl.tensor, length: tl.tensor) -> tuple:
    """For one axis, return the pixels that a block reads, (8, blocks), and their weights, (4, 8, blocks)."""
    first, taps = tl.floor(landing), tl.arange(0, 8) - 1
    read = tl.minimum(tl.maximum(first.to(tl.int32)[None, :] + taps[:, None], 0), length - 1)
    steps = tl.arange(0, 4)[:, None, None] - taps[None, :, None]
    return read, _cubic((landing - first)[None, None, :] + steps)


@triton.jit(do_not_specialize=["blocks", "count", "rows", "columns"])
def along_pairs(
    frames: tl.tensor,
    on_pairs: tl.tensor,
    has_match: tl.tensor,
    shifts: tl.tensor,
    reaches: tl.tensor,
    blocks: tl.tensor,
    count: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    is_adjoint: tl.constexpr,
    size: tl.constexpr,
) -> None:
    """Write the differences of `frames` to `on_pairs`, or add the adjoint of `on_pairs` to `frames`."""
    block, pair = tl.program_id(0) * size + tl.arange(0, size), tl.program_id(1)
    is_real, area, height, width = block < blocks, rows * columns, 4 * rows, 4 * columns
    frame, place, reach = block // area, block % area, tl.load(reaches + pair).to(tl.int32)
    top, left = 4 * (place // columns), 4 * (place % columns)
    plane = frame * tl.num_programs(1) + pair
    x = left + tl.load(shifts + 2 * plane * area + place, is_real, 0.0)
    y = top + tl.load(shifts + (2 * plane + 1) * area + place, is_real, 0.0)
    matched = is_real & (frame % count + reach >= 0) & (frame % count + reach < count)
    matched &= (x >= -_OVERHANG) & (x <= width - 4 + _OVERHANG) & (y >= -_OVERHANG) & (y <= height - 4 + _OVERHANG)
    read_x, across = _along(tl.where(matched, x, 0.0), width)
    read_y, down = _along(tl.where(matched, y, 0.0), height)

    # Columns come first, since Triton gives neighbouring threads to the first axis of a scattered access.
    taps, pixels = tl.arange(0, 8), tl.arange(0, 4)
    is_read = (taps[:, None, None] < 7) & (taps[None, :, None] < 7) & matched[None, None, :]
    landed = frames + (((frame + reach) * height)[None, None, :] + read_y[None, :, :]) * width + read_x[:, None, :]
    inside = (top[None, None, :] + pixels[None, :, None]) * width + left[None, None, :] + pixels[:, None, None]
    own = frames + (frame * height * width)[None, None, :] + inside
    values = on_pairs + (plane.to(tl.int64) * height * width)[None, None, :] + inside
    if is_adjoint:
        force = tl.load(values, matched[None, None, :], 0.0)
        wide = tl.sum(across[:, :, None, :] * force[:, None, :, :], 0)
        spread = tl.sum(wide[:, :, None, :] * down[None, :, :, :], 1)
        tl.atomic_add(landed, spread, is_read & (spread != 0), sem="relaxed")
        tl.atomic_add(own, -force, force != 0, sem="relaxed")
    else:
        short = tl.sum(tl.load(landed, is_read, 0.0)[:, None, :, :] * down[None, :, :, :], 2)
        moved = tl.sum(across[:, :, None, :] * short[None, :, :, :], 1)
        tl.store(values, moved - tl.load(own, matched[None, None, :], 0.0), is_real[None, None, :])
        tl.store(has_match + plane * area + place, matched.to(tl.float32), is_real)


@dataclass(frozen=True)
class Route:
    """Some correspondences: their shifts, and how many frames away each leads."""

    shifts: Tensor
    reaches: tuple[int, ...]

    def differences(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Return each match less the pixel that it belongs to, and which blocks have that match."""
        differences = frames.new_empty(*self.shifts.shape[:3], *frames.shape[2:])
        matched = frames.new_empty(*self.shifts.shape[:3], *self.shifts.shape[4:])
        self._launch(frames.contiguous(), differences, matched, is_adjoint=False)
        return differences, matched

    def adjoint(self, forces: Tensor) -> Tensor:
        """Return the adjoint of `differences`, applied to `forces`."""
        frames = forces.new_zeros(*forces.shape[:2], *forces.shape[3:])
        self._launch(frames, forces.contiguous(), frames, is_adjoint=True)
        return frames

    def _launch(self, *arrays: Tensor, is_adjoint: bool) -> None:
        batch, count, pairs, _, rows, columns = self.shifts.shape
        blocks, reaches = batch * count * rows * columns, constant(self.reaches, self.shifts.device)
        with torch.cuda.device_of(self.shifts):
            along_pairs[-(-blocks // BLOCKS), pairs](
                *arrays, self.shifts, reaches, blocks, count, rows, columns, is_adjoint, BLOCKS, num_warps=WARPS
            )
