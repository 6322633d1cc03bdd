"""The scenes of a comparison: captures with their truth, or truth alone, which is then put through a mask."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from scitool.analysis.video_metrics import SCALE_MISMATCH
from scitool.calibration.gauges import read_mask
from scitool.calibration.mask_fit import check_fit
from scitool.camera.capture import Camera, Capture
from scitool.camera.coding import select_masks
from scitool.camera.detail import correlation, detail
from scitool.camera.profile import Profile
from scitool.camera.stack import Stack
from scitool.core import limits
from scitool.core.arrays import describe_shape
from scitool.core.errors import ScitoolError, warn
from scitool.io import formats
from scitool.io.captures import open_capture
from scitool.io.discovery.batches import CALIBRATION_STEMS
from scitool.io.discovery.contents import is_modulated_by
from scitool.io.discovery.source import Source, open_frames, open_mask
from scitool.io.discovery.truths import cropped, truth_beside, truth_inside
from scitool.io.formats import folders, images
from scitool.simulation.recording import exposures
from scitool.workflows.invocation import Invocation
from scitool.workflows.simulate import Simulation

_SCENE_ENDINGS = (*formats.CAPTURE_ENDINGS, *formats.VIDEO_ENDINGS)
_NOISE_WINDOW = 8  # Noise averages away over this many pixels a side, and another scene does not.
_MAX_MISFIT = 0.05
_LEAST_FIT = 0.4
_MEASUREMENT_STEMS, _TRUTH_STEMS = ("meas", "measurement", "raw"), ("truth", "orig", "gt")
_LEAST_GRAIN, _SHARED_GRAIN = 0.07, 0.4  # As a share of the brightness, and as a correlation.


@dataclass(frozen=True)
class Scene:
    """A scene is a capture, with the truth of its first snapshots if it has any."""

    capture: Capture
    truth: Stack | None
    white: float | None = None  # In the truth's units, if a simulation set the scale.

    @property
    def snapshots(self) -> int:
        """Return how many snapshots are solved: those that have truth, or else one."""
        if self.truth is None:
            return 1
        return len(self.truth) // self.capture.camera.masks.frames


def scenes_named(specs: list[str], profile: Profile) -> dict[str, str]:
    """Map each scene to its name in the table: its file's name, or its whole path where names clash."""
    calibration = {formats.split_spec(each)[0].resolve() for each in profile.calibration_files().values()}
    found: list[str] = []
    for spec in specs:
        found += _in_folder(Path(spec), calibration) if _is_collection(Path(spec)) else [spec]
    names = {spec: Path(spec).name or spec for spec in found}
    counts = Counter(names.values())
    return {spec: name if counts[name] == 1 else spec for spec, name in names.items()}


def _is_collection(path: Path) -> bool:
    """Tell whether a path is a folder of scenes, as opposed to a file or a folder with the images of one scene."""
    if not path.is_dir():
        return False
    endings = {each.suffix.lower() for each in images.listing(path)} - set(images.SINGLE_OR_STACK_ENDINGS)
    return bool(endings & set(_SCENE_ENDINGS)) or not folders.is_one_recording(path)


def _in_folder(folder: Path, calibration: set[Path]) -> list[str]:
    """List a folder's scenes. Results, their previews, calibration files and a capture's truth are not scenes."""
    members = [
        path
        for path in images.listing(folder)
        if (folders.is_one_recording(path) if path.is_dir() else path.suffix.lower() in _SCENE_ENDINGS)
        and path.stem.lower() not in CALIBRATION_STEMS
        and path.resolve() not in calibration
    ]
    results = {path.stem for path in members if _is_result(path)}
    members = [path for path in members if path.stem not in results]
    scenes = [path for path in members if path.stem.lower() != "truth"] or members
    if not scenes:
        raise ScitoolError(f"{folder} holds no scene. Name a file in it, or another folder.")
    return list(map(str, scenes))


def _is_result(path: Path) -> bool:
    try:
        return path.suffix.lower() in formats.ARRAY_ENDINGS and Source.open(str(path)).kind in (
            "reconstruction",
            "uncertainty",
            "depth",
        )
    except ScitoolError:
        return False  # So that it is listed among the failures.


def open_scene(spec: str, profile: Profile, invocation: Invocation) -> Scene:
    """Open a capture with its truth, or simulate the capture of a file that holds only truth."""
    source = Source.open(spec, profile.sensor)
    profile = profile.overridden(calibration={"mask": profile.calibration.mask or _own_mask(source)})
    if _is_capture(source, profile):
        scene = _with_truth(spec, profile)
    elif profile.calibration.mask:
        mask = open_mask(profile.calibration.mask)
        if not profile.sensor.size and (frames := open_frames(spec, mask.size, profile.sensor)).size != mask.size:
            raise ScitoolError(
                f"{spec} has frames of {describe_shape(frames.size)}, and {mask.label} has "
                f"{describe_shape(mask.size)}. Crop one to the other, or use `scitool simulate --size`."
            )
        invocation.say(f"{spec} is taken for a truth, and put through {mask.label}.")
        rig, truth = Simulation(invocation=invocation, source=spec, profile=profile).set_up()
        scene = Scene(Capture(rig.capture(truth), rig.camera()), truth, rig.white)
    else:
        raise ScitoolError(f"{spec} holds no measurement with its mask. Give --mask FILE.")
    if scene.truth:
        limits.check_values(scene.truth.shape, scene.truth.label)
    return scene


def _own_mask(source: Source) -> str | None:
    """Return the mask in the scene's own file, or the one that `simulate` wrote beside it."""
    path = source.container.path
    if any(source.stated_role(each) == "mask" for each in source.container.arrays):
        return str(path)
    if source.kind != "simulation":
        return None
    beside = (path.with_name(f"mask{ending}") for ending in (path.suffix, ".mat"))
    return next((str(each) for each in beside if each.is_file()), None)


def _is_capture(source: Source, profile: Profile) -> bool:
    """Tell whether a file holds a measurement. An array with no telling name is one if a mask shows in it."""
    candidates = source.candidates("measurement")
    stated = [source.stated_role(each) for each in candidates]
    if "measurement" in stated or not all(role is None for role in stated):
        return "measurement" in stated
    if not candidates or not profile.calibration.mask:
        return bool(candidates) and not source.named and len(source.container.arrays) > 1
    mask = open_mask(profile.calibration.mask)
    first = source.read_as(candidates[0], "truth").stack(mask.size)
    if first.is_colour or first.size != mask.size:
        return False
    if source.container.path.stem.lower() in _TRUTH_STEMS:
        return False
    if source.container.path.stem.lower() in _MEASUREMENT_STEMS or is_modulated_by(first, mask):
        return True
    return _looks_coded(first) or _shows_mask(first, mask, profile)


def _looks_coded(images: Stack) -> bool:
    """Tell whether images show some mask, if not the given one: the same fine grain, even where they are smoothest."""
    first, last = images.read(0, 1)[0], images.read(len(images) - 1)[0]
    level, grain = cv2.blur(first, (9, 9)), cv2.blur(np.abs(detail(first)), (9, 9))
    lit = level > max(0.5 * float(level.mean()), 0)
    is_grainy = lit.any() and np.quantile(grain[lit] / level[lit], 0.05) > _LEAST_GRAIN
    return bool(is_grainy) and correlation(detail(first), detail(last)) > _SHARED_GRAIN


def _shows_mask(images: Stack, mask: Stack, profile: Profile) -> bool:
    masks = select_masks(mask.span(0, min(profile.coding.frames or len(mask), len(mask))))
    capture = Capture(images.span(0, 1), Camera(masks, profile.sensor.order))
    if check_fit(capture).verdict not in ("unknown", "foreign"):
        return True
    reading = read_mask(capture)
    return bool(reading.alignment) and (reading.fit or 0) > _LEAST_FIT


def _with_truth(spec: str, profile: Profile) -> Scene:
    opened = open_capture(spec, profile)
    capture, measurement = opened.capture, opened.inputs["measurement"]
    found = truth_inside(measurement.path, measurement.name) or truth_beside(
        [measurement.path.parent], measurement.path
    )
    if not found:
        return Scene(capture, None)
    truth, per_snapshot = found.stack(profile.sensor.size, capture.raw.size), capture.camera.masks.frames
    if profile.sensor.roi and truth.size != capture.raw.size:
        truth = cropped(truth, profile.sensor.roi)
    covered = len(truth) // per_snapshot
    if (
        truth.size != capture.raw.size
        or truth.is_colour != bool(capture.camera.bayer)
        or not 0 < covered <= len(capture)
    ):
        remedy = "Give --bayer." if truth.is_colour and not capture.camera.bayer else "Use the capture's own truth."
        raise ScitoolError(
            f"{truth.label} is {describe_shape(truth.shape)}, which does not fit the {len(capture)} snapshots of "
            f"{describe_shape((per_snapshot, *capture.raw.size))} in {spec}. {remedy}"
        )
    _check_truth(capture, truth)
    return Scene(capture, truth.span(0, covered * per_snapshot), found.source.white)


def _check_truth(capture: Capture, truth: Stack) -> None:
    """Check the truth against the measurement, so that a method that gets the scale wrong is still scored."""
    meas, mask, _ = capture.exposure(0)
    expected = exposures(truth, capture.camera.masks, capture.camera.bayer).read(0, 1)[0] * mask.any(0)
    measured, true = (float(np.linalg.norm(each.astype(float))) for each in (meas, expected))
    if measured and true and not 1 / SCALE_MISMATCH**2 < true / measured < SCALE_MISMATCH**2:
        raise ScitoolError(
            f"The scales differ: {truth.label} through the mask is about {true / measured:.3g} times "
            f"{capture.raw.label}. Save them in the same units, or compare on the truth alone with --mask."
        )
    misfit = (meas - expected).astype(float)
    lasting = float(np.linalg.norm(cv2.blur(misfit, (_NOISE_WINDOW, _NOISE_WINDOW))))
    if measured and lasting > max(_MAX_MISFIT * measured, 0.5 * float(np.linalg.norm(misfit))):
        warn(
            f"{truth.label} through the mask is {lasting / measured:.0%} away from {capture.raw.label}, so it may be "
            "another scene's truth. Keep each capture's truth in its file, or in a folder of its own with it."
        )
