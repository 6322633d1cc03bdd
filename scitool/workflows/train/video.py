"""Training the unrolled network and STFormer."""

from dataclasses import dataclass, replace
from pathlib import Path

from scitool.camera.bayer import parse_order
from scitool.camera.coding import select_masks
from scitool.core.errors import ScitoolError
from scitool.io.discovery.source import open_mask
from scitool.methods import stformer, unrolled
from scitool.methods.learned.network import VideoNetwork
from scitool.methods.stformer.network import SIZES, Architecture, STFormer
from scitool.methods.stformer.refiner import STARTS
from scitool.training.video import starts
from scitool.training.video.clips import load_split
from scitool.training.video.examples import PATCH_VOXELS, Rig
from scitool.training.video.stformer_start import start_as_identity
from scitool.training.video.task import VideoTask
from scitool.weights import checkpoint
from scitool.workflows.train.run import Outcome, Run

_SCRATCH_RATE, _FINE_TUNING_RATE = 1.5e-3, 2e-4
_BATCH_SIZES = {"cpu": 2, "cuda": 8}
_PATCH_VOXELS = {"cpu": PATCH_VOXELS, "cuda": 8 * 120 * 120}
_MIN_MASK_SIDE = 16


@dataclass(frozen=True)
class _Preset:
    """A phase of the STFormer paper's training, with Adam and one example a step."""

    patch_side: int
    rate: float
    epochs: int


_PRESETS = {"paper": _Preset(128, 1e-4, 100), "paper-fine-tune": _Preset(256, 1e-5, 20)}


@dataclass(frozen=True, kw_only=True)
class VideoData:
    """These are the clips, and what a user said about the rig that they are to be put through."""

    clips: Path
    validation: Path | None
    mask: str | None
    frames: int | None
    first_pattern: int | None
    bayer: str | None
    relative_noise: float | None
    batch_size: int | None
    patch_side: int | None

    def rig(self) -> Rig:
        """Return what is known of the rig, with its mask read from its file."""
        order = parse_order(self.bayer) if self.bayer else None
        if not self.mask:
            if self.first_pattern:
                raise ScitoolError("--first-pattern picks patterns out of a mask file. Give it with --mask.")
            return Rig(frames=self.frames, bayer=order, noise=self.relative_noise)
        patterns = select_masks(open_mask(self.mask), self.frames, self.first_pattern or 0).patterns
        if min(patterns.shape[1:]) < _MIN_MASK_SIDE:
            raise ScitoolError(
                f"{self.mask} is too small to train on. Give a mask of {_MIN_MASK_SIDE} pixels a side or more."
            )
        return Rig.with_mask(patterns, order, self.relative_noise)

    def task(self, model: VideoNetwork, rig: Rig, device_type: str, preset: _Preset | None = None) -> VideoTask:
        """Load the clips, and return the task of training `model` on them."""
        return VideoTask(
            model,
            *load_split(self.clips, self.validation, colour=bool(self.bayer)),
            rig=rig,
            batch_size=self.batch_size or (1 if preset else _BATCH_SIZES[device_type]),
            patch_side=self.patch_side or (preset.patch_side if preset else None),
            patch_voxels=_PATCH_VOXELS[device_type],
            paper_epochs=preset.epochs if preset else None,
        )


def train_unrolled(run: Run, data: VideoData, upgrade: bool, stages: int | None, light: bool) -> Outcome | None:
    """Train the default network, after any change of layout that is asked for."""
    rig, colour = data.rig(), bool(data.bayer)
    start = run.start(unrolled.shipped_name(colour))
    if start and stages:
        start = starts.first_stages(start, stages)
    if start and light:
        start = starts.lightened(start)
    model = (
        unrolled.load_network(start, add_colour=colour, upgrade=upgrade)
        if start
        else starts.new_network(colour, stages, light)
    )
    if start and model.architecture.colour and not colour:
        raise ScitoolError(f"{start.path} holds weights for Bayer captures. Add --bayer, or start from gray ones.")
    rate = _FINE_TUNING_RATE if start else _SCRATCH_RATE

    def task(device_type: str) -> VideoTask:
        unrolled.with_kernels.for_training(model, device_type)
        return data.task(model, rig, device_type)

    # Older checkpoints hold the state of Muon, which a resumed run needs.
    return run.carry_out(task, start, rate, "soap" if getattr(model, "correctors", None) else "muon")


def train_stformer(run: Run, data: VideoData, size: str | None, preset_name: str | None) -> Outcome | None:
    """Train STFormer, as a refinement of the default or as in its paper."""
    rig, colour = data.rig(), bool(data.bayer)
    preset = _PRESETS[preset_name] if preset_name else None
    if preset_name == "paper-fine-tune" and not (run.weights or run.resume):
        raise ScitoolError("--preset paper-fine-tune continues from the first phase. Give its result with --weights.")
    start = run.start(stformer.SHIPPED if size in (None, "S") and not preset else None)
    model = stformer.load_network(start) if start else _new_stformer(size or "S", rig, as_in_paper=bool(preset))
    made = model.architecture
    suits_colour = made.colour == colour or made.input == "unrolled"
    if start and (not suits_colour or (size and SIZES[size] != (made.width, made.layers))):
        raise ScitoolError(
            f"{start.path} holds {'Bayer' if made.colour else 'gray'} weights of width {made.width} with "
            f"{made.layers} layers. Make --bayer and --size agree with that, or use --from-scratch."
        )
    if made.input == "paper":
        if start and rig.frames not in (None, made.frames):
            raise ScitoolError(
                f"{start.path} is tied to {made.frames} frames, not {rig.frames}. "
                "Leave out --weights to start from weights that take any number."
            )
        rig = replace(rig, frames=made.frames)

    def task(device_type: str) -> VideoTask:
        stformer.with_kernels.for_training(model, device_type)
        return data.task(model, rig, device_type, preset)

    rate = preset.rate if preset else _FINE_TUNING_RATE if start else _SCRATCH_RATE
    return run.carry_out(task, start, rate, "adam" if preset else "muon")


def _new_stformer(size: str, rig: Rig, as_in_paper: bool) -> STFormer:
    width, layers = SIZES[size]
    if as_in_paper:
        return STFormer(Architecture(width, layers, frames=rig.frames or 8, colour=bool(rig.bayer)))
    defaults = {name: checkpoint.load(checkpoint.shipped(f"unrolled-{name}")) for name in STARTS}
    model = stformer.new_refiner(Architecture(width, layers, input="unrolled", self_scaling=True), defaults)
    start_as_identity(model)
    return model
