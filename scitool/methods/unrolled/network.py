"""The unrolled network. From GAP-TV's result, each stage proposes better frames and projects them on the measurement.

From the third stage on, it then solves for frames that also agree along the motion, three frames each way.
Its layers see only differences at a usual contrast, so adding a constant to the scene adds it to the frames.
"""

from typing import Any

import torch
from torch import Tensor, nn

from scitool.methods.learned.inputs import Inputs, Projection
from scitool.methods.learned.network import VideoNetwork
from scitool.methods.unrolled.contrast import Contrast
from scitool.methods.unrolled.layers import (
    FIRST_MOTION_STAGE,
    OUTPUT_SCALE,
    Architecture,
    ColourHead,
    Proposal,
    SpaceConv,
    pack,
    stages_of,
    unpack,
)
from scitool.methods.unrolled.links import BLOCK, enlarged
from scitool.methods.unrolled.motion import LinkedSolve, Tracker
from scitool.methods.unrolled.views import COLOUR_DETAIL, STILL_DETAIL, Sight, context_views


class Step(nn.Module):
    """The frames that a stage proposes, and those projected on the measurement with a damped `energy`."""

    def forward(self, sight: Sight, written: Proposal, projection: Projection, energy: Tensor) -> tuple[Tensor, Tensor]:
        proposal = sight.frames + written.change * (OUTPUT_SCALE / sight.gain)
        for difference, gate in zip(sight.neighbours, written.gates, strict=True):
            proposal = proposal.addcmul(difference, gate)
        return proposal, proposal + projection.mask * (projection.residual(proposal) / energy)


class UnrolledNetwork(VideoNetwork):
    """Its stages are those of `first_network.py`, so training can start from the weights of that."""

    name = "unrolled"
    tile_voxels = 2**20
    gpu_bytes_per_voxel = 1600
    self_scaling = True

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.side_multiple = self.patch_multiple = 2 * BLOCK if architecture.colour else BLOCK
        self.tracker, self.step = Tracker(), Step()
        self.context = SpaceConv(16, architecture.width, 3)
        self.stages = stages_of(architecture)
        self.colour = ColourHead(architecture.width) if architecture.colour else None
        # The better the flow has become, the more iterations are worth taking: 2, 4, 4, 6, 6, 8, 8.
        self.solves = nn.ModuleList(
            LinkedSolve(architecture.width, 2 * ((n + 1) // 2)) for n in range(FIRST_MOTION_STAGE, architecture.stages)
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, inputs: Inputs) -> Tensor:
        frames, still, is_mosaic = inputs.start, inputs.still[:, None], self.architecture.colour
        projection = Projection.onto(inputs.meas[:, None], inputs.mask, inputs.variance[:, None])
        contrast = Contrast.of(frames, still, projection.variance * projection.coverage().square(), is_mosaic)
        gain = enlarged(contrast.cell_gain, 2)
        projection = projection._replace(variance=projection.variance * gain.square())
        features = self.context(
            pack(STILL_DETAIL * gain * (still - contrast.level), *context_views(projection, still, gain))
        )
        openness, correction, motion = inputs.mask - 0.5, projection.correction(frames), None
        for number, stage in enumerate(self.stages):
            solve: Any = self.solves[number - FIRST_MOTION_STAGE] if stage.follows_motion else None
            neighbours = []
            if solve:
                motion = self.tracker.follow(frames, motion, contrast.cell_gain, is_mosaic)
                neighbours, features = motion.neighbours(frames), solve.read(motion.evidence(), features)
            sight = Sight(frames, still, correction, openness, neighbours, gain)
            written, features = stage(sight, features)
            energy = projection.damped_energy(written.log_doubt)
            proposal, frames = self.step(sight, written, projection, energy)
            if solve:
                frames = solve(frames, proposal, features, motion, projection, energy)
            correction = frames - proposal
        if not self.colour:
            return frames
        rgb, gain = self.colour.demosaic(pack(frames)), contrast.cell_gain[..., None]
        detail = COLOUR_DETAIL * gain * (rgb - self.colour.demosaic(pack(contrast.level)))
        return unpack(rgb + self.colour(detail, features) / gain).movedim(2, -1)
