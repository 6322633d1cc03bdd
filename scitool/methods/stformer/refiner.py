"""STFormer as a refinement of the default network's frames, which is what the shipped weights are.

The default's weights are part of this network's checkpoint and are never trained here, so a stored file keeps its own
start. That start solves adjacent snapshots together. It solves them four times, transposed, played backwards and
moved, and takes the mean; training saves time by solving once. STFormer then takes one snapshot at a time, and sees
views of the frames and the start's last features. For a Bayer capture it changes only the brightness.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from scitool.core.devices import constant, to_device
from scitool.kernels.layout import BLOCK
from scitool.methods.learned.inputs import Inputs, Projection
from scitool.methods.learned.tiling import away_from_edges
from scitool.methods.stformer.network import Architecture, STFormer, rggb_sites
from scitool.methods.unrolled import views
from scitool.methods.unrolled.correspondences import enlarged
from scitool.methods.unrolled.layers import OUTPUT_SCALE, zeroed
from scitool.methods.unrolled.network import State, UnrolledNetwork

STARTS = ("gray", "bayer")
_SITE_MARKS = (1.0, 0.5, -1.0)  # These tell red, green and blue pixels from each other, and from gray ones at 0.
_BRIGHTNESS = (0.25, 0.5, 0.25)
_CPU_VOXELS = 2**19  # On a CPU, STFormer takes this many voxels at once, or else one snapshot.


class Refiner(STFormer):
    """Runs the default network, and adds STFormer's correction to its frames."""

    takes_mosaics = joins_snapshots = True

    def __init__(self, architecture: Architecture, starts: Mapping[str, UnrolledNetwork]) -> None:
        super().__init__(architecture)
        self.starts = nn.ModuleDict(starts).requires_grad_(False)
        self.from_start = nn.ModuleDict(
            {name: zeroed(nn.Linear(each.architecture.width, 4 * architecture.width)) for name, each in starts.items()}
        )
        self.side_multiple = self.patch_multiple = max(each.side_multiple for each in starts.values())
        self.tile_voxels = min(self.tile_voxels, UnrolledNetwork.tile_voxels)

    def forward(self, inputs: Inputs) -> Tensor:
        """Return the frames, (N, B, H, W), or (N, B, H, W, 3) in RGB."""
        name = STARTS[inputs.is_mosaic]
        start = self.starts[name]
        assert isinstance(start, UnrolledNetwork)
        with torch.no_grad():
            others = None if self.training else _sum_of_other_views(start, inputs)
            state = start.run_stages(inputs)
            frames = start.finished(state)
            if others is not None:
                share = to_device(torch.from_numpy(away_from_edges(*frames.shape[2:4]) / 4), frames.device)
                frames = others.sub_(frames, alpha=3).mul_(share[..., None] if inputs.is_mosaic else share).add_(frames)
                state.frames = (frames * rggb_sites(state.frames)).sum(-1) if inputs.is_mosaic else frames
            neighbours = start.neighbours(state)
        count = len(frames)
        step = count if frames.is_cuda else max(1, _CPU_VOXELS // inputs.mask[0].numel())
        parts = (slice(first, first + step) for first in range(0, count, step))
        change = torch.cat([self._change(frames, neighbours, state, part, self.from_start[name]) for part in parts])
        return frames + (change[..., None] if inputs.is_mosaic else change)

    def _change(self, frames: Tensor, neighbours: list[Tensor], state: State, part: slice, read: nn.Module) -> Tensor:
        """Return the correction to some of the snapshots. It keeps their fit to the measurement, up to the noise."""
        projection = Projection._make(each[part] for each in state.projection)
        gain, (before, after) = enlarged(state.contrast.cell_gain[part], 2), (each[part] for each in neighbours)
        detail, marks = _brightness_detail(frames[part], state.contrast.level[part])
        seen = (
            views.STILL_DETAIL * gain * detail,
            views.FLICKER * gain * (detail - detail.mean(1, keepdim=True)),
            views.CORRECTION * gain * state.correction[part],
            views.CORRECTION * gain * before,
            views.CORRECTION * gain * after,
            projection.mask - 0.5,
            views.noise_view(projection).expand_as(detail),
            marks.expand_as(detail),
        )
        change, from_before, from_after = self.transform(torch.stack(seen, -1), read(state.features[part])).unbind(-1)
        change = OUTPUT_SCALE * change / gain + from_before.tanh() * before + from_after.tanh() * after
        return change + projection._replace(meas=torch.zeros_like(projection.meas)).correction(change)


def _sum_of_other_views(start: UnrolledNetwork, inputs: Inputs) -> Tensor:
    """Return the sum of the start's frames for the scene played backwards, transposed, and both."""
    backwards = inputs.reversed_in_time()
    total = _solved_moved(start, backwards, 2, 1) + _solved_moved(start, backwards.transposed(), 3, 1).transpose(2, 3)
    return total.flip(0, 1).add_(_solved_moved(start, inputs.transposed(), 2, 3).transpose(2, 3)).contiguous()


def _solved_moved(start: UnrolledNetwork, inputs: Inputs, rows: int, columns: int) -> Tensor:
    """Solve the scene at another place on the start's grid of blocks. The margin is dead pixels."""
    step, (height, width) = start.side_multiple // BLOCK, inputs.meas.shape[1:]  # Whole cells of a mosaic.
    top, left = rows * step, columns * step
    margins = left, start.side_multiple - left, top, start.side_multiple - top
    moved = inputs.with_images(lambda images: functional.pad(images, margins, "replicate"))
    moved = moved._replace(meas=functional.pad(inputs.meas, margins), mask=functional.pad(inputs.mask, margins))
    return start(moved)[:, :, top : top + height, left : left + width]


def _brightness_detail(frames: Tensor, level: Tensor) -> tuple[Tensor, Tensor]:
    """Return the frames' brightness less its local level, and a picture that marks each pixel's colour."""
    if frames.ndim == 4:
        return frames - level, torch.zeros_like(level)
    marks = (rggb_sites(level) * constant(_SITE_MARKS, frames.device)).sum(2)
    brightness = (frames * constant(_BRIGHTNESS, frames.device)).sum(-1)
    return brightness - enlarged(functional.avg_pool2d(level, 2), 2), marks
