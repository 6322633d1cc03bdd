"""The public functions around a reconstruction: simulating, checking, scoring, depth and files."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from scitool.api import arguments
from scitool.api.arguments import PathLike
from scitool.api.solving import Result
from scitool.calibration.mask_fit import MaskFit, check_fit
from scitool.camera.coding import select_masks
from scitool.camera.regions import Region, from_labels
from scitool.core import limits
from scitool.core.arrays import Floats, as_floats
from scitool.core.errors import ScitoolError, warn
from scitool.core.wording import FOCAL_LENGTH_IN_PIXELS, naming_arguments
from scitool.io.discovery.roles import Role
from scitool.io.records import Record
from scitool.pipeline.settings import Settings
from scitool.simulation.recording import exposures, whole_snapshots
from scitool.workflows.trace.corrected import CorrectedCapture

_ROLES: dict[str, tuple[Role, ...]] = {
    "frames": ("result", "truth"),
    "measurement": ("measurement",),
    "mask": ("mask",),
}


class MeanScores(dict[str, float]):
    """This dictionary of scores also knows, and shows, the `peak` at which they were taken."""

    def __init__(self, scores: dict[str, float], peak: float) -> None:
        super().__init__(scores)
        self.peak = peak

    def __repr__(self) -> str:
        return f"{super().__repr__()} at a peak of {self.peak:g}"


@naming_arguments()
def simulate(
    frames: ArrayLike, mask: ArrayLike, *, bayer: str | None = None, noise: float = 0.0, seed: int = 0
) -> Floats:
    """Return the measurement `sum(mask * frames)` of each B frames, plus Gaussian `noise` in the same units.

    `frames` is (T, H, W), or (T, H, W, 3) in RGB with a `bayer` order, and `mask` is (B, H, W).
    The result is (H, W) for one snapshot and (N, H, W) for several.
    """
    scene = arguments.stack(frames, "frames", colour=bool(bayer))
    masks = select_masks(arguments.patterns(mask, scene))
    noise, rng = arguments.number(noise, "noise", "a standard deviation", allow_zero=True), arguments.generator(seed)
    meas = exposures(whole_snapshots(scene, masks.frames, warn), masks, arguments.order(bayer)).read()
    if noise:
        meas += rng.normal(0, noise, meas.shape)
    return meas[0] if len(meas) == 1 else meas


@naming_arguments()
def trace(
    meas: ArrayLike,
    mask: ArrayLike,
    labels: ArrayLike,
    *,
    bayer: str | None = None,
    align: bool | None = None,
    deflicker: bool = False,
) -> tuple[Floats, Floats]:
    """Return each region's mean brightness in every frame and its standard error, both (N*B, regions).

    They come straight from the measurement, in its units, with no picture prior to flatten what is brief.
    `labels` is (H, W), of whole numbers, with 0 for none. The other arguments are those of `reconstruct`.
    A region with too few pixels gets NaN, and a warning.
    """
    from scitool.workflows.trace.measuring import measure

    corrected, regions = _corrected(meas, mask, labels, bayer, align)
    traces = measure(corrected, regions, range(len(corrected.capture)), bool(deflicker))
    return traces.values, traces.errors


@naming_arguments()
def trace_motion(
    meas: ArrayLike, mask: ArrayLike, labels: ArrayLike, *, bayer: str | None = None, align: bool | None = None
) -> tuple[Floats, Floats]:
    """Return each region's displacement in every frame and its standard error, both (N*B, regions, 2).

    The last axis is x (right), then y (down), in pixels from the region's mean place. They come straight from the
    measurement, so a vibration keeps its size, whatever the brightness does. The arguments are those of `trace`.
    What cannot be known gets NaN and a warning: motion along an edge, or in a blank region, or that is not followed.
    """
    from scitool.workflows.trace.motion import measure_motion

    corrected, regions = _corrected(meas, mask, labels, bayer, align)
    motion = measure_motion(corrected, regions, range(len(corrected.capture)))
    return motion.shifts, motion.errors


def _corrected(
    meas: ArrayLike, mask: ArrayLike, labels: ArrayLike, bayer: str | None, align: bool | None
) -> tuple[CorrectedCapture, list[Region]]:
    capture = arguments.capture(meas, mask, bayer)
    image = arguments.numbers(labels, "labels")
    regions = from_labels(image[0] if image.shape == (1, *capture.raw.size) else image, capture.raw.size, "labels")
    return CorrectedCapture(capture, Settings(align=arguments.optional_switch(align))), regions


@naming_arguments()
def estimate_depth(
    rgb: ArrayLike,
    *,
    focal_length: float | None = None,
    distance: Mapping[tuple[int, int], float] | None = None,
    weights: PathLike = "sidert-dinov2",
    encoder: PathLike | None = None,
    device: str = "auto",
    scenery: str | None = None,
    steady: bool | None = None,
    precision: str = "auto",
) -> Floats:
    """Estimate metres for each pixel of a picture (H, W[, 3 or 4]) or a sequence (T, H, W[, 3]), in any units.

    Without `focal_length`, in pixels, the metres are those of the training camera's field of view, and so a guess.
    `distance` has pixels' known depths, as {(x, y): metres}. One fixes the scale, and more fit an offset too.
    Without one, an unfamiliar picture's depth is relative, and gets a warning. Bars around the scene are NaN.
    `weights` is a shipped name, a file, or a published model as OWNER/MODEL.
    `encoder` is a local copy of the pretrained encoder, which is otherwise downloaded at first use.
    `scenery` is indoor or outdoor. Default: chosen for each picture.
    `steady` holds a sequence's metres steady within each shot. It is on unless you give False.
    `precision` is auto, for fewer bits where that is faster, or float32.
    """
    from scitool.depth.distances import known_distances
    from scitool.depth.findings import Tally, warn_of
    from scitool.depth.pictures import Footage, check_focal_length
    from scitool.depth.predictor import Predictor

    if isinstance(focal_length, str):
        raise ScitoolError(f"focal_length cannot be {focal_length!r}. Give pixels. {FOCAL_LENGTH_IN_PIXELS}.")
    focal_length = arguments.optional_number(focal_length, "focal_length", "it in pixels")
    array = arguments.numbers(rgb, "rgb")
    has_channels = array.ndim > 2 and array.shape[-1] in (1, 3, 4)
    is_single = array.ndim == 2 + has_channels
    array = (array[..., 0] if array.shape[-1] == 1 else array[..., :3]) if has_channels else array
    stack = arguments.stack(array[None] if is_single else array, "rgb", colour=None)
    if focal_length:
        check_focal_length(focal_length, stack.size, "rgb")
    distances = known_distances(arguments.distances(distance))
    footage = Footage.of(stack, focal_length, distances)
    folder = arguments.optional_path(encoder, "encoder")
    predictor = Predictor(arguments.path(weights, "weights"), folder, str(device), str(precision))
    scenery = None if scenery is None else arguments.text(scenery, "scenery")
    is_steadied, tally, maps = len(stack) > 1 and (steady is None or bool(steady)), Tally(), []
    for estimate in predictor.predict(footage.pictures(), scenery, is_steadied, distances):
        tally.add(estimate)
        maps.append(estimate.depth)
    warn_of({"rgb": (tally.findings(), len(maps))}, predictor.network, distances)
    return maps[0] if is_single else np.stack(maps)


@naming_arguments()
def check_mask(meas: ArrayLike, mask: ArrayLike, *, bayer: str | None = None) -> MaskFit:
    """Check whether a mask belongs to a measurement, with no truth. Shapes are those of `reconstruct`.

    The result has a `verdict`, the whole-pixel `shift` (rows down, columns right) that would make the mask fit,
    and `advice`, which is empty when the mask fits or nothing can be told.
    """
    return check_fit(arguments.capture(meas, mask, bayer))


@naming_arguments()
def evaluate(frames: ArrayLike, truth: ArrayLike, *, peak: float | None = None, bayer: str | None = None) -> MeanScores:
    """Return the mean `psnr` (dB) and `ssim` of (T, H, W[, 3]) frames, as `scitool eval` gives them.

    A `bayer` order adds `psnr_bayer` and `ssim_bayer`, on the mosaic. `peak` is white, and defaults to the
    first of 1, 255, 1023, 4095 and 65535 that holds the truth, give or take 10%. The result's `.peak` tells which.
    """
    from scitool.analysis.video_metrics import score_frames, usual_peak

    peak = arguments.optional_number(peak, "peak", "the truth's white value")
    result, true = arguments.stack(frames, "frames", colour=None), arguments.stack(truth, "truth", colour=None)
    peak = peak or usual_peak(true)
    return MeanScores(score_frames("frames", result, true, peak, arguments.order(bayer)).mean, peak)


@naming_arguments()
def load(
    path: PathLike, role: str = "frames", *, profile: PathLike | None = None, select: Mapping[str, int] | None = None
) -> Floats:
    """Read the `frames`, `measurement` or `mask` in a file or a folder of images, time first, as it is stored.

    `FILE:NAME` picks an array. A headerless file needs its `profile`. In a hyperstack, `select` picks one
    entry, from 0, of a channel, slice or position axis, as in `{"C": 1, "Z": 0}`.
    """
    from scitool.io import profiles
    from scitool.io.discovery.source import Source

    if arguments.text(role, "role") not in _ROLES:
        raise ScitoolError(f"role cannot be {role!r}. Use one of {', '.join(_ROLES)}.")
    rig = profiles.load(arguments.path(profile, "profile") if profile else None)
    sensor = rig.overridden(sensor={"select": arguments.selection(select) if select else None}).sensor
    source = Source.open(arguments.path(path, "path"), sensor)
    stack = source.find(*_ROLES[role]).stack(sensor.size)
    limits.check_values(stack.shape, stack.label)
    values = stack.fetch(0, len(stack)) if source.kind == "depth" else stack.read()  # Depth is NaN on bars.
    return np.require(as_floats(values), requirements="W")


@naming_arguments()
def export(frames: ArrayLike | Result, path: PathLike, *, fps: float = 10.0, force: bool = False) -> None:
    """Write (T, H, W[, 3]) frames as `scitool export` does: the ending picks a movie, a stack or a contact sheet.

    A TIFF stack holds a record. Give the result of `solve` as `frames`, and that says how they were made.
    """
    from scitool.rendering.panels import Look, Panel
    from scitool.workflows.export import export_panels, export_record

    sources: list[Record] = []
    if isinstance(frames, Result):
        sources, frames = [frames.record], frames.frames
    export_panels(
        [Panel(arguments.stack(frames, "frames", colour=None))],
        Path(arguments.path(path, "path")),
        Look(arguments.number(fps, "fps", "frames a second")),
        [],
        force,
        export_record("scitool.export", sources),
    )
