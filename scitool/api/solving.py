"""`reconstruct` and `solve`."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from scitool.api import arguments
from scitool.api.arguments import PathLike
from scitool.api.messages import public
from scitool.camera.stack import Stack
from scitool.core.arrays import Floats
from scitool.core.errors import MethodError, ScitoolError
from scitool.methods import registry
from scitool.methods.custom import Solver
from scitool.methods.method import Method, MethodOptions
from scitool.pipeline.diagnostics import Troubles
from scitool.pipeline.preparation import CaptureOptions, prepare
from scitool.pipeline.stream import Pipeline, Statistics


@dataclass(frozen=True, kw_only=True)
class Result:
    """What `solve` returns. Values are in the measurement's units."""

    frames: Floats  # (N*B, H, W), or (N*B, H, W, 3) in RGB
    uncertainty: Floats | None  # Standard deviations, shaped like the frames, if they were asked for.
    method: str
    peak: float  # The white value, given or estimated.
    noise: float  # The standard deviation of the measurement's error, given or estimated.
    relative_residual: float  # |sum(mask * frames) - meas| / |meas|
    shift: tuple[float, float] | None  # How far `align` moved the mask: rows down, columns right.
    corrections: list[str]  # What `align` corrected, in words.
    solved_by_gap_tv: list[int]  # The snapshots on which the shipped weights diverged.


@public
def solve(
    meas: ArrayLike,
    mask: ArrayLike,
    method: str | Solver = "auto",
    *,
    weights: PathLike | None = None,
    bayer: str | None = None,
    peak: float | None = None,
    noise: float | None = None,
    align: bool = False,
    iterations: int | None = None,
    tv_weight: float | None = None,
    device: str = "auto",
    effort: str = "standard",
    precision: str = "auto",
    deflicker: bool = False,
    progress: Callable[[int, int], object] | None = None,
    uncertainty: bool = False,
) -> Result:
    """As `reconstruct`, but the result also has `method`, `peak`, `noise`, `relative_residual`, `shift`,
    `corrections` and `solved_by_gap_tv`.

    uncertainty: also give `.uncertainty`, a standard deviation for each value of the frames. It takes four solves.
    """
    capture = arguments.capture(meas, mask, bayer)
    if not (callable(method) or isinstance(method, str)):
        raise ScitoolError(f"method cannot be {method!r}. Give a method's name, or a function.")
    if progress is not None and not callable(progress):
        raise ScitoolError(f"progress cannot be {progress!r}. Give a function of (done, total).")
    options = MethodOptions(
        weights=arguments.optional_path(weights, "weights"),
        device=str(device),
        iterations=iterations,
        tv_weight=arguments.optional_number(tv_weight, "tv_weight", "a number"),
        effort=arguments.text(effort, "effort"),
        precision=arguments.text(precision, "precision"),
        uncertainty=bool(uncertainty),
    )
    told = CaptureOptions(
        peak=arguments.optional_number(peak, "peak", "the scene's white value"),
        noise=arguments.optional_number(noise, "noise", "a standard deviation", allow_zero=True),
        scrutiny="harder" if align else "none",
        deflicker=bool(deflicker),
    )
    try:
        settings = registry.choose(method, options, capture.camera)
        solver = settings.build()
        preparation = prepare(capture, told, settings.models_noise)
        frames, errors, statistics = _collect(preparation.pipeline, solver, capture.raw, progress)
    except MethodError as error:
        raised_by_method = error.__cause__ or error
    else:
        levels, rig = preparation.pipeline.levels, preparation.rig
        troubles = Troubles.among(range(len(capture)), statistics)
        troubles.warn("meas", settings.name, preparation.exposure.is_clipped)
        return Result(
            frames=frames,
            uncertainty=errors,
            method=settings.name,
            peak=levels.peak,
            noise=levels.noise,
            relative_residual=Statistics.total(statistics).relative_residual,
            shift=(round(rig.alignment.rows, 3), round(rig.alignment.columns, 3)) if rig else None,
            corrections=rig.describe() if rig else [],
            solved_by_gap_tv=troubles.solved_by_gap_tv,
        )
    raise raised_by_method  # Out here, it keeps its own type and traceback and gains nothing of ours.


def _collect(
    pipeline: Pipeline, method: Method, raw: Stack, progress: Callable[[int, int], object] | None
) -> tuple[Floats, Floats | None, list[Statistics]]:
    shape, statistics = (len(raw), *pipeline.snapshot_shape), []
    frames, errors = np.empty(shape, np.float32), None
    with closing(pipeline.run(method, enumerate(raw.frames()))) as stream:
        for number, solved in enumerate(stream):
            if len(raw) == 1:  # A copy would take a tenth of GAP-TV's time.
                frames = solved.frames[None]
            else:
                frames[number] = solved.frames
            if solved.uncertainty is not None:
                errors = np.empty(shape, np.float32) if errors is None else errors
                errors[number] = solved.uncertainty
            statistics.append(solved.statistics)
            if progress:
                progress(number + 1, len(raw))
    flat = (-1, *shape[2:])
    return frames.reshape(flat), None if errors is None else errors.reshape(flat), statistics


def reconstruct(
    meas: ArrayLike,
    mask: ArrayLike,
    method: str | Solver = "auto",
    *,
    weights: PathLike | None = None,
    bayer: str | None = None,
    peak: float | None = None,
    noise: float | None = None,
    align: bool = False,
    iterations: int | None = None,
    tv_weight: float | None = None,
    device: str = "auto",
    effort: str = "standard",
    precision: str = "auto",
    deflicker: bool = False,
    progress: Callable[[int, int], object] | None = None,
) -> Floats:
    """Frames x such that `meas = sum(mask * x)` over each snapshot's B frames, in the measurement's units.

    meas: (H, W) or (N, H, W). The result is (N*B, H, W). A masked array's masked pixels are left out.
    mask: (B, H, W).
    method: auto, gap-tv, unrolled, stformer, sparse, or your own `function(meas, mask)`. That is given one snapshot,
        (H, W) and (B, H, W) in float32 with white at 1, and returns (B, H, W) as an array or a tensor.
    weights: a file from `scitool train`, or a published STFormer checkpoint. Default: the shipped ones.
    bayer: the sensor's 2x2 cell, such as RGGB. The result is then (N*B, H, W, 3) in RGB.
    peak: the scene's white, in the measurement's units. Default: estimated.
    noise: the standard deviation of the measurement's error, in its units. Default: estimated.
    align: check that the mask fits, and correct the rig's drift, gains, stray light and bad pixels from `meas` itself.
    iterations, tv_weight: GAP-TV's. Default: 16, or 48 for a blurred mask, and 0.17.
    device: auto, cpu, cuda or cuda:N, for scitool's own methods.
    effort: fast, standard or best, for the learned methods.
    precision: auto, which is half precision on a GPU and int8 for the default on a CPU with VNNI, or float32.
    deflicker: take out of the frames any gain that is the same all over the picture.
    progress: called as `progress(done, total)` after each snapshot.
    """
    return solve(
        meas,
        mask,
        method,
        weights=weights,
        bayer=bayer,
        peak=peak,
        noise=noise,
        align=align,
        iterations=iterations,
        tv_weight=tv_weight,
        device=device,
        effort=effort,
        precision=precision,
        deflicker=deflicker,
        progress=progress,
    ).frames
