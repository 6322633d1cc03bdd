"""The first layout of the unrolled network, which checkpoints of format 1 have unless their config says `linked`.

Its stages correct GAP-TV's frames and project them again, with no solve along the motion. Those checkpoints must keep
giving their quality, and that is all that this module is for.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from scitool.methods.learned import flow
from scitool.methods.learned.inputs import Inputs, Projection
from scitool.methods.learned.network import VideoNetwork
from scitool.methods.unrolled.layers import (
    OUTPUT_SCALE,
    Architecture,
    ColourHead,
    Proposal,
    SpaceConv,
    pack,
    stages_of,
    unpack,
)
from scitool.methods.unrolled.timeline import Timeline
from scitool.methods.unrolled.views import COLOUR_DETAIL, StageInput, context_views


class Format1Network(VideoNetwork):
    """This network expects white near 1, and follows the flow one frame each way."""

    name = "unrolled"
    side_multiple = patch_multiple = 4
    tile_voxels = 2**20
    gpu_bytes_per_voxel = 400

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, self.takes_mosaics = architecture, architecture.colour
        self.context = SpaceConv(16, architecture.width, 3)
        self.stages = stages_of(architecture)
        self.colour = ColourHead(architecture.width) if architecture.colour else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, inputs: Inputs) -> Tensor:
        """Return the frames, (N, B, H, W), or (N, B, H, W, 3) in RGB."""
        frames, still = inputs.start, inputs.still[:, None]
        projection = Projection.onto(inputs.meas[:, None], inputs.mask, inputs.noise.square().view(-1, 1, 1, 1))
        features = self.context(pack(still - 0.5, *context_views(projection, still)))
        openness, correction, velocity = inputs.mask - 0.5, projection.correction(frames), None
        timeline = Timeline(inputs.gaps, frames.shape[1])
        stage: Any
        for stage in self.stages:
            neighbours: list[Tensor] = []
            if stage.follows_motion:
                neighbours, velocity = self._neighbours(frames, velocity)
            features = stage(StageInput(frames, still, correction, openness, neighbours), features, timeline)
            proposal = Proposal(stage.write(features))
            frames = frames.add(proposal.change, alpha=OUTPUT_SCALE)
            for difference, gate in zip(neighbours, proposal.gates, strict=True):
                frames = frames.addcmul(difference, gate)
            correction = projection.correction(frames, proposal.log_doubt)
            frames = frames + correction
        if not self.colour:
            return frames
        cells = pack(frames)
        rgb = self.colour.demosaic(cells)
        rgb = rgb + self.colour(COLOUR_DETAIL * (rgb - cells.mean(-1, keepdim=True)), features, timeline)
        return unpack(rgb).movedim(2, -1)

    def _neighbours(self, frames: Tensor, velocity: Tensor | None) -> tuple[list[Tensor], Tensor]:
        """Return how the frames before and after differ from each frame along the flow, and a better flow."""
        velocity = flow.first_estimate(frames) if velocity is None else velocity
        if not self.colour:
            before, after = flow.differences(frames, velocity)
            return [before, after], flow.refine(velocity, frames, before, after)
        planes = pack(frames).movedim(-1, 1).flatten(0, 1)
        moved = flow.differences(planes, velocity.repeat_interleave(4, 0), shrink=2)
        mosaics = [unpack(each.unflatten(0, (-1, 4)).movedim(1, -1))[:, :, 0] for each in moved]
        images, before, after = (functional.avg_pool2d(each, 2) for each in (frames, *mosaics))
        return mosaics, flow.refine(velocity, images, before, after, shrink=2)
