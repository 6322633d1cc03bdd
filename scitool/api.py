"""The Python API: NumPy in, NumPy out. Time comes first in every array."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scitool import limits
from scitool.arrays import Array, Floats, describe_shape
from scitool.camera.bayer import parse_order, to_mosaic
from scitool.camera.capture import Camera, Capture
from scitool.camera.coding import select_masks
from scitool.camera.forward import expose
from scitool.camera.mask_fit import MaskFit, check_fit
from scitool.camera.stack import Stack
from scitool.errors import ScitoolError, warn

PathLike = str | os.PathLike[str]


def reconstruct(
    meas: ArrayLike,
    mask: ArrayLike,
    method: str = "auto",
    *,
    weights: PathLike | None = None,
    bayer: str | None = None,
    peak: float | None = None,
    noise: float | None = None,
    align: bool = False,
    iterations: int | None = None,
    tv_weight: float | None = None,
    device: str = "auto",
) -> Floats:
    """Frames x such that `meas = sum(mask * x)` over each snapshot's B frames, in the measurement's units.

    `meas` is (H, W) or (N, H, W), and `mask` is (B, H, W). The result is (N*B, H, W), or (N*B, H, W, 3) in RGB
    with a `bayer` order. `method` is auto, gap-tv, unrolled or stformer. `peak`, the scene's white value, and `noise`,
    the measurement's standard deviation, are estimated unless given. `iterations` and `tv_weight` belong to GAP-TV.
    """
    from scitool.reconstruction.preparation import Settings, prepare

    settings = Settings(method, Path(weights) if weights else None, device, iterations, tv_weight, peak, noise, align)
    capture = _capture(meas, mask, bayer)
    solver = settings.choose(capture.camera).build()
    pipeline, _, _ = prepare(capture, settings, check=False)
    solved = pipeline.run(solver, enumerate(capture.raw.frames()))
    if len(capture) == 1:
        return next(solved).frames
    frames = np.empty((len(capture), *pipeline.snapshot_shape), np.float32)
    for place, each in zip(frames, solved, strict=True):
        place[...] = each.frames
    return frames.reshape(-1, *frames.shape[2:])


def simulate(
    frames: ArrayLike, mask: ArrayLike, *, bayer: str | None = None, noise: float = 0.0, seed: int = 0
) -> Floats:
    """The measurement `sum(mask * frames)` of each B frames, plus Gaussian `noise` in the same units.

    `frames` is (T, H, W), or (T, H, W, 3) in RGB with a `bayer` order, and `mask` is (B, H, W).
    The result is (H, W) for one snapshot and (N, H, W) for several.
    """
    scene = _stack(frames, "frames", colour=bool(bayer))
    patterns = select_masks(_mask(mask, scene)).patterns
    count, left_over = divmod(len(scene), len(patterns))
    if not count:
        raise ScitoolError(
            f"There are {len(scene)} frames and {len(patterns)} patterns. Give a frame for each pattern."
        )
    if not 0 <= noise < np.inf:
        raise ScitoolError(f"noise cannot be {noise!r}. Give a standard deviation, 0 or above.")
    if left_over:
        warn(f"{left_over} of the {len(scene)} frames are left over after {count} x {len(patterns)}, and not used.")
    values = scene.read(0, len(scene) - left_over)
    seen = to_mosaic(values, parse_order(bayer)) if bayer else values
    meas = expose(seen.reshape(count, *patterns.shape), patterns)
    if noise:
        meas += np.random.default_rng(seed).normal(0, noise, meas.shape)
    return meas[0] if count == 1 else meas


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
    array = _numbers(rgb, "rgb")
    has_channels = array.ndim > 2 and array.shape[-1] in (1, 3, 4)
    is_single = array.ndim == 2 + has_channels
    array = (array[..., 0] if array.shape[-1] == 1 else array[..., :3]) if has_channels else array
    stack = _stack(array[None] if is_single else array, "rgb", colour=None)
    white = white_of(stack.frames())
    predictor = Predictor(os.fspath(weights), Path(encoder) if encoder else None, device)
    metres = np.stack(list(predictor.predict(Picture(frame, white, focal_length) for frame in stack.frames())))
    return metres[0] if is_single else metres


def check_mask(meas: ArrayLike, mask: ArrayLike, *, bayer: str | None = None) -> MaskFit:
    """Whether a mask belongs to a measurement, with no truth. Shapes are those of `reconstruct`.

    The result has a `verdict`, the whole-pixel `shift` (rows down, columns right) that would make the mask fit,
    and `advice`, which is empty when the mask fits or nothing can be told.
    """
    return check_fit(_capture(meas, mask, bayer))


def evaluate(
    frames: ArrayLike, truth: ArrayLike, *, peak: float | None = None, bayer: str | None = None
) -> dict[str, float]:
    """Mean `psnr` and `ssim` of (T, H, W[, 3]) frames, as `scitool eval` gives them.

    A `bayer` order adds `psnr_bayer` and `ssim_bayer`, on the mosaic.
    """
    from scitool.evaluation.video_metrics import score_frames, usual_peak

    if peak is not None and not 0 < peak < np.inf:
        raise ScitoolError(f"peak cannot be {peak!r}. Give the truth's white value, above 0.")
    result, true = _stack(frames, "frames", colour=None), _stack(truth, "truth", colour=None)
    return score_frames("frames", result, true, peak or usual_peak(true), bayer and parse_order(bayer)).mean


def load(path: PathLike, role: str = "frames", *, profile: PathLike | None = None) -> Floats:
    """The `frames`, `measurement` or `mask` in a file or a folder of images, time first, with its values as stored.

    `FILE:NAME` picks an array. A headerless file needs its `profile`.
    """
    from scitool.io import axes, profiles
    from scitool.io.roles import ROLES_BY_REQUEST, Source, readings_of

    if role not in ROLES_BY_REQUEST:
        raise ScitoolError(f"role cannot be {role!r}. Use one of {', '.join(ROLES_BY_REQUEST)}.")
    sensor = profiles.load(os.fspath(profile) if profile else None).sensor
    source = Source.open(os.fspath(path), sensor)
    stack = axes.likeliest(readings_of(source, source.pick(*ROLES_BY_REQUEST[role]), role == "frames"), sensor.size)
    limits.check_values(stack.shape, stack.label)
    return np.require(stack.read(), requirements="W")


def export(frames: ArrayLike, path: PathLike, *, fps: float = 10.0, force: bool = False) -> None:
    """Write (T, H, W[, 3]) frames as `scitool export` does: the ending picks a movie, a stack or a contact sheet."""
    from scitool.io.outputs import check_outputs, staged
    from scitool.rendering import export as rendering

    look = rendering.Look(fps)
    rendering.check_ending(Path(path))
    check_outputs([Path(path)], [], force)
    with staged(Path(path)) as (scratch,):
        rendering.write(scratch, [rendering.Panel(_stack(frames, "frames", colour=None))], look)


def _numbers(values: Any, name: str) -> Array:
    if isinstance(values, str | os.PathLike):
        raise ScitoolError(f"{name} is a path. Give an array: scitool.load reads one from a file.")
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or not array.size:
        raise ScitoolError(f"{name} is {describe_shape(array.shape)} {array.dtype}. Give an array of real numbers.")
    return array


def _stack(values: Any, name: str, colour: bool | None) -> Stack:
    """`colour` is None where either will do."""
    array = _numbers(values, name)
    array = array[None] if array.ndim == 2 else array
    is_colour = array.ndim == 4 and array.shape[3] == 3
    if not (is_colour or array.ndim == 3) or colour not in (None, is_colour):
        wanted = {True: "(T, H, W, 3) for a Bayer sensor", False: "(T, H, W)", None: "(T, H, W) or (T, H, W, 3)"}[
            colour
        ]
        remedy = " Colour frames need a bayer order." if is_colour and name == "frames" else ""
        raise ScitoolError(f"{name} is {describe_shape(np.shape(values))}. Give {wanted}, time first.{remedy}")
    limits.check_stack(array.shape, name)
    if colour is None and not is_colour and 2 * array.shape[2] <= min(array.shape[:2]):
        warn(
            f"{name} is {describe_shape(array.shape)}, and is read as {len(array)} frames. "
            f"If time comes last in it, use numpy.moveaxis({name}, -1, 0)."
        )
    return Stack.of(array, name)


def _mask(mask: Any, other: Stack) -> Stack:
    stack = _stack(mask, "mask", colour=False)
    if stack.size != other.size:
        last = [
            each.label
            for each, partner in ((stack, other), (other, stack))
            if each.shape[:2] in (partner.size, partner.shape[:2])
        ]
        remedy = f"Time comes first: use numpy.moveaxis({last[0]}, -1, 0)." if last else "Give images of one size."
        raise ScitoolError(
            f"mask is {describe_shape(stack.shape)} and {other.label} is {describe_shape(other.shape)}. {remedy}"
        )
    return stack


def _capture(meas: Any, mask: Any, bayer: str | None) -> Capture:
    raw = _stack(meas, "meas", colour=False)
    return Capture(raw, Camera(select_masks(_mask(mask, raw)), parse_order(bayer) if bayer else None))
