"""The default network: an iterative solver, unrolled into stages whose priors are learned.

It starts from GAP-TV's frames. Each stage then does this:

1. Small convolutions look at the frames, and propose better ones (`layers.py`, `views.py`).
2. The proposal is projected onto the measurement.
3. From the third stage on, optical flow finds each pixel in the three frames before and after (`tracks.py`), and
   a small network corrects it (`track_correction.py`). A few steps of least squares then make the frames agree along
   that motion (`motion.py`, `correspondences.py`).
4. Some stages, and a last step, restore the small shifts and changes of light that a wide area shares (`coherent.py`).

Adjacent snapshots go through as one longer video, so that the convolutions and the motion cross from one into the next
(`timeline.py`). The layers see only differences at a usual contrast (`contrast.py`), so adding a constant to the scene
adds it to the frames.

In this folder, a `gain` is the factor that brings a place to that usual contrast. A pixel's `energy` is sum(M^2), which
a projection divides by. A stage's `doubt` raises the measurement's variance, and so softens its projection.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from scitool.kernels.layout import BLOCK
from scitool.methods.learned.inputs import Inputs, Projection
from scitool.methods.learned.network import VideoNetwork
from scitool.methods.unrolled.coherent import WINDOWS, CoherentFit, ShiftRestorer
from scitool.methods.unrolled.contrast import Contrast
from scitool.methods.unrolled.correspondences import enlarged
from scitool.methods.unrolled.layers import (
    FIRST_MOTION_STAGE,
    OUTPUT_SCALE,
    Architecture,
    ColourHead,
    Proposal,
    SpaceConv,
    Write,
    pack,
    stages_of,
    unpack,
)
from scitool.methods.unrolled.motion import Motion, MotionSolve, Tracker, first_tracks
from scitool.methods.unrolled.timeline import BoundaryEmbedding, Timeline
from scitool.methods.unrolled.track_correction import CORRECTED_STAGES, TrackCorrector
from scitool.methods.unrolled.views import COLOUR_DETAIL, NEIGHBOUR_LIMIT, STILL_DETAIL, StageInput, context_views


class Step(nn.Module):
    """Applies what a stage writes, and projects the result onto the measurement."""

    def forward(
        self, seen: StageInput, write: Write, features: Tensor, projection: Projection
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the proposed frames, their residual, and the projection's energy as this stage damps it."""
        written = Proposal(write(features))
        proposal = seen.frames + written.change * (OUTPUT_SCALE / seen.gain)
        for difference, gate in zip(seen.neighbours, written.gates, strict=True):
            proposal = proposal.addcmul(difference, gate)
        return proposal, projection.residual(proposal), projection.damped_energy(written.log_doubt)


@dataclass
class State:
    """What one stage hands to the next. Bayer frames are mosaics here."""

    frames: Tensor  # (N, B, H, W)
    correction: Tensor  # (N, B, H, W), what the last stage changed after its proposal
    features: Tensor  # (N, B, H/2, W/2, C)
    motion: Motion | None
    # The rest is the same for all stages.
    contrast: Contrast
    projection: Projection
    timeline: Timeline
    track_memory: Tensor | None = None  # What one corrector of the tracks hands to the next.


class UnrolledNetwork(VideoNetwork):
    """Turns runs of snapshots into frames, for any mask, noise and frame count."""

    name = "unrolled"
    tile_voxels = 2**20
    gpu_bytes_per_voxel = 1600
    self_scaling = True

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, width = architecture, architecture.width
        self.takes_mosaics, self.joins_snapshots = architecture.colour, architecture.joint
        self.side_multiple = self.patch_multiple = 2 * BLOCK if architecture.colour else BLOCK
        self.tracker, self.step = Tracker(), Step()
        self.context = SpaceConv(16, width, 3)
        self.stages = stages_of(architecture)
        self.colour = ColourHead(width) if architecture.colour else None
        # The better the flow has become, the more iterations are worth taking: 2, 4, 4, 6, 6, 8, 8.
        self.solves = nn.ModuleList(
            MotionSolve(width, 2 * ((n + 1) // 2)) for n in range(FIRST_MOTION_STAGE, architecture.stages)
        )
        self.boundaries = BoundaryEmbedding(width) if architecture.joint else None
        windows = WINDOWS.items() if architecture.joint else ()
        self.fits = nn.ModuleDict(
            {str(n): CoherentFit(width, sigma) for n, sigma in windows if n < architecture.stages}
        )
        corrected = CORRECTED_STAGES if architecture.corrects_tracks else ()
        self.correctors = nn.ModuleDict({str(n): TrackCorrector(width) for n in corrected if n < architecture.stages})
        self.restorer = ShiftRestorer() if architecture.joint else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, inputs: Inputs) -> Tensor:
        """Return the frames, (N, B, H, W), or (N, B, H, W, 3) in RGB."""
        return self.finished(self.run_stages(inputs))

    def run_stages(self, inputs: Inputs) -> State:
        """Return the state after the last stage."""
        state, openness = self._first_state(inputs), inputs.mask - 0.5
        for number in range(len(self.stages)):
            self._run_stage(number, state, inputs, openness)
        # Training leaves this out, so that the stages learn to keep as much as they can by themselves.
        if self.restorer and not state.frames.requires_grad:
            state.frames += self.restorer(state.frames, state.projection, inputs.unmixing, state.contrast)
        return state

    def finished(self, state: State) -> Tensor:
        """Return gray frames as they are, and mosaics with the two colours that each pixel did not see."""
        if not self.colour:
            return state.frames
        rgb, gain = self.colour.demosaic(pack(state.frames)), state.contrast.cell_gain[..., None]
        detail = COLOUR_DETAIL * gain * (rgb - self.colour.demosaic(pack(state.contrast.level)))
        return unpack(rgb + self.colour(detail, state.features, state.timeline) / gain).movedim(2, -1)

    def neighbours(self, state: State) -> list[Tensor]:
        """Refine the state's motion, and return how the frames before and after differ from each frame along it."""
        before = state.motion.tracks if state.motion else first_tracks(state.frames, state.contrast, state.timeline)
        state.motion, found = None, self.tracker.step(state.frames, before, state.contrast)
        if (stage := str(FIRST_MOTION_STAGE + before.refinements)) in self.correctors:
            given = before, found, state.features, state.track_memory, state.timeline
            found, state.features, state.track_memory = self.correctors[stage](*given)
        state.motion = self.tracker.follow(state.frames, found, state.contrast, state.timeline)
        differences = state.motion.neighbours(state.frames)
        if not self.joins_snapshots:  # Older weights were trained with no limit.
            return differences
        limit = enlarged(NEIGHBOUR_LIMIT / state.contrast.cell_gain, 2)
        return [each.clamp(-limit, limit) for each in differences]

    def _first_state(self, inputs: Inputs) -> State:
        frames, still, timeline = inputs.start, inputs.still[:, None], Timeline(inputs.gaps, inputs.mask.shape[1])
        projection = Projection.onto(inputs.meas[:, None], inputs.mask, inputs.variance[:, None])
        variance = projection.variance * projection.coverage().square()
        contrast = Contrast.of(frames, still, variance, inputs.span, self.architecture.colour)
        gain = enlarged(contrast.cell_gain, 2)
        projection = projection._replace(variance=projection.variance * gain.square())
        views = STILL_DETAIL * gain * (still - contrast.level), *context_views(projection, still, gain)
        features = self.context(pack(*views))
        if self.boundaries:
            features = self.boundaries(timeline.boundaries(), features)
        return State(frames, projection.correction(frames), features, None, contrast, projection, timeline)

    def _run_stage(self, number: int, state: State, inputs: Inputs, openness: Tensor) -> None:
        proposal, residual, energy = self._propose(number, state, inputs.still[:, None], openness)
        del state.frames, state.correction  # Memory peaks in the solve, so nothing is held that it does not need.
        frames = proposal.addcmul(inputs.mask, residual / energy)
        if str(number) in self.fits:
            fit = self.fits[str(number)]
            change = fit(proposal, inputs.mask, residual, inputs.unmixing, state.contrast, state.features)
            frames, proposal = frames + change, proposal + change
            del change
        if state.motion:
            solve = self.solves[number - FIRST_MOTION_STAGE]
            frames = solve(frames, proposal, state.features, state.motion, state.projection, energy)
        state.frames, state.correction = frames, frames - proposal

    def _propose(self, number: int, state: State, still: Tensor, openness: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        neighbours = []
        if number >= FIRST_MOTION_STAGE:
            solve: Any = self.solves[number - FIRST_MOTION_STAGE]
            neighbours = self.neighbours(state)
            assert state.motion
            state.features = solve.read(state.motion.evidence(), state.features)
        gain = enlarged(state.contrast.cell_gain, 2)
        seen = StageInput(state.frames, still, state.correction, openness, neighbours, gain)
        stage: Any = self.stages[number]
        state.features = stage(seen, state.features, state.timeline)
        return self.step(seen, stage.write, state.features, state.projection)
