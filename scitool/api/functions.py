"""The public functions around a reconstruction: simulating, checking, scoring, depth and files."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from scitool.api import arguments
from scitool.api.arguments import PathLike
from scitool.calibration.mask_fit import MaskFit, check_fit
from scitool.camera.bayer import parse_order
from scitool.camera.coding import select_masks
from scitool.core import limits
from scitool.core.arrays import Floats
from scitool.core.errors import ScitoolError, warn
from scitool.io.discovery.roles import Role
from scitool.simulation.recording import exposures, whole_snapshots

_ROLES: dict[str, tuple[Role, ...]] = {
    "frames": ("result", "truth"),
    "measurement": ("measurement",),
    "mask": ("mask",),
}


def simulate(
    frames: ArrayLike, mask: ArrayLike, *, bayer: str | None = None, noise: float = 0.0, seed: int = 0
) -> Floats:
    """The measurement `sum(mask * frames)` of each B frames, plus Gaussian `noise` in the same units.

    `frames` is (T, H, W), or (T, H, W, 3) in RGB with a `bayer` order, and `mask` is (B, H, W).
    The result is (H, W) for one snapshot and (N, H, W) for several.
    """
    scene = arguments.stack(frames, "frames", colour=bool(bayer))
    masks = select_masks(arguments.patterns(mask, scene))
    if not 0 <= noise < np.inf:
        raise ScitoolError(f"noise cannot be {noise!r}. Give a standard deviation, 0 or above.")
    meas = exposures(whole_snapshots(scene, masks.frames, warn), masks, bayer and parse_order(bayer)).read()
    if noise:
        meas += np.random.default_rng(seed).normal(0, noise, meas.shape)
    return meas[0] if len(meas) == 1 else meas


def estimate_depth(
    rgb: ArrayLike,
    *,
    focal_length: float | None = None,
    weights: PathLike = "sidert-dinov2",
    encoder: PathLike | None = None,
    device: str = "auto",
) -> Floats:
    """Metres for each pixel of (H, W), (H, W, 3) or (H, W, 4), or of a sequence (T, H, W[, 3]), in any units.

    Without `focal_length`, in pixels, the metres are those of the training camera's field of view, and so a guess.
    `encoder` is a local copy of the pretrained encoder, which is otherwise downloaded at first use.
    """
    from scitool.depth.predictor import Picture, Predictor, white_of

    if focal_length is not None and not 0 < focal_length < np.inf:
        raise ScitoolError(f"focal_length cannot be {focal_length!r}. Give it in pixels, above 0.")
    array = arguments.numbers(rgb, "rgb")
    has_channels = array.ndim > 2 and array.shape[-1] in (1, 3, 4)
    is_single = array.ndim == 2 + has_channels
    array = (array[..., 0] if array.shape[-1] == 1 else array[..., :3]) if has_channels else array
    stack = arguments.stack(array[None] if is_single else array, "rgb", colour=None)
    white = white_of(stack.frames())
    predictor = Predictor(os.fspath(weights), Path(encoder) if encoder else None, device)
    metres = np.stack(list(predictor.predict(Picture(frame, white, focal_length) for frame in stack.frames())))
    return metres[0] if is_single else metres


def check_mask(meas: ArrayLike, mask: ArrayLike, *, bayer: str | None = None) -> MaskFit:
    """Whether a mask belongs to a measurement, with no truth. Shapes are those of `reconstruct`.

    The result has a `verdict`, the whole-pixel `shift` (rows down, columns right) that would make the mask fit,
    and `advice`, which is empty when the mask fits or nothing can be told.
    """
    return check_fit(arguments.capture(meas, mask, bayer))


def evaluate(
    frames: ArrayLike, truth: ArrayLike, *, peak: float | None = None, bayer: str | None = None
) -> dict[str, float]:
    """Mean `psnr` and `ssim` of (T, H, W[, 3]) frames, as `scitool eval` gives them.

    A `bayer` order adds `psnr_bayer` and `ssim_bayer`, on the mosaic.
    """
    from scitool.analysis.video_metrics import score_frames, usual_peak

    if peak is not None and not 0 < peak < np.inf:
        raise ScitoolError(f"peak cannot be {peak!r}. Give the truth's white value, above 0.")
    result, true = arguments.stack(frames, "frames", colour=None), arguments.stack(truth, "truth", colour=None)
    return score_frames("frames", result, true, peak or usual_peak(true), bayer and parse_order(bayer)).mean


def load(path: PathLike, role: str = "frames", *, profile: PathLike | None = None) -> Floats:
    """The `frames`, `measurement` or `mask` in a file or a folder of images, time first, with its values as stored.

    `FILE:NAME` picks an array. A headerless file needs its `profile`.
    """
    from scitool.io import profiles
    from scitool.io.discovery.source import Source

    if role not in _ROLES:
        raise ScitoolError(f"role cannot be {role!r}. Use one of {', '.join(_ROLES)}.")
    sensor = profiles.load(os.fspath(profile) if profile else None).sensor
    stack = Source.open(os.fspath(path), sensor).find(*_ROLES[role]).stack(sensor.size)
    limits.check_values(stack.shape, stack.label)
    return np.require(stack.read(), requirements="W")


def export(frames: ArrayLike, path: PathLike, *, fps: float = 10.0, force: bool = False) -> None:
    """Write (T, H, W[, 3]) frames as `scitool export` does: the ending picks a movie, a stack or a contact sheet."""
    from scitool.rendering.export import Look, Panel
    from scitool.workflows.export import export_panels

    export_panels([Panel(arguments.stack(frames, "frames", colour=None))], Path(path), Look(fps), [], force)
