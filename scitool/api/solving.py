"""The public functions `reconstruct` and `solve`, which hand arrays to the pipeline and collect its frames."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from scitool.api import arguments
from scitool.api.arguments import PathLike
from scitool.camera.profile import Profile
from scitool.core.arrays import Floats
from scitool.core.errors import MethodError, ScitoolError
from scitool.core.wording import naming_arguments
from scitool.io.records import ReconstructionRecord
from scitool.methods.custom import Solver
from scitool.methods.divergence import SOLVED_BY_GAP_TV
from scitool.methods.method import MethodOptions
from scitool.pipeline.run import Pipeline
from scitool.pipeline.settings import Settings
from scitool.pipeline.stream import Statistics
from scitool.workflows.results import finished_record, recipe_of


@dataclass(frozen=True, kw_only=True)
class Result:
    """`solve` returns the frames in one of these, with what it found. Values are in the measurement's units."""

    frames: Floats  # (N*B, H, W), or (N*B, H, W, 3) in RGB
    uncertainty: Floats | None  # Standard deviations, shaped like the frames, if they were asked for.
    method: str
    peak: float  # The white value, given or estimated.
    noise: float  # The standard deviation of the measurement's error, given or estimated.
    relative_residual: float  # |sum(mask * frames) - meas| / |meas|
    gains: Floats  # (N*B,), each frame's brightness over its snapshot's median, where that holds all over the picture.
    shift: tuple[float, float] | None  # How far self-calibration moved the mask: pixels down, then right.
    corrections: list[str]  # What self-calibration corrected, in words.
    solved_by_gap_tv: list[int]  # The snapshots on which the shipped weights diverged.
    record: ReconstructionRecord = field(repr=False)  # How the frames were made. `export` stores it.


@naming_arguments()
def solve(
    meas: ArrayLike,
    mask: ArrayLike,
    method: str | Solver = "auto",
    *,
    weights: PathLike | None = None,
    bayer: str | None = None,
    peak: float | None = None,
    noise: float | None = None,
    align: bool | None = None,
    iterations: int | None = None,
    tv_weight: float | None = None,
    device: str = "auto",
    effort: str = "standard",
    separate: bool = False,
    precision: str = "auto",
    deflicker: bool = False,
    progress: Callable[[int, int], object] | None = None,
    uncertainty: bool = False,
) -> Result:
    """Reconstruct as `reconstruct` does, and return the frames together with what was found on the way.

    The result has `frames`, `method`, `peak`, `noise`, `relative_residual`, `gains`, `shift`, `corrections` and
    `solved_by_gap_tv`. The arguments are those of `reconstruct`, and one more:

    uncertainty: also give `.uncertainty`, a standard deviation for each value of the frames. It takes five solves.
    """
    started, capture = time.perf_counter(), arguments.capture(meas, mask, bayer)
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
        separate=bool(separate),
        precision=arguments.text(precision, "precision"),
        uncertainty=bool(uncertainty),
    )
    settings = Settings(
        method=method,
        method_options=options,
        peak=arguments.optional_number(peak, "peak", "the scene's white value"),
        noise=arguments.optional_number(noise, "noise", "a standard deviation", allow_zero=True),
        align=arguments.optional_switch(align),
        deflicker=bool(deflicker),
    )
    try:
        with Pipeline(capture, settings) as pipeline:
            frames, errors, gains, statistics = _collect(pipeline, progress)
    except MethodError as error:
        raised_by_method = error.__cause__ or error
    else:
        levels, rig = pipeline.main_stretch.levels, pipeline.main_stretch.rig
        diagnostics = pipeline.diagnose(range(len(capture)), statistics)
        diagnostics.warn()
        recipe = recipe_of(Profile(version=1), pipeline, range(len(capture)), inputs={})
        return Result(
            frames=frames,
            uncertainty=errors,
            method=pipeline.method.name,
            peak=levels.peak,
            noise=levels.noise,
            relative_residual=diagnostics.totals.relative_residual,
            gains=gains,
            shift=(round(rig.alignment.rows, 3), round(rig.alignment.columns, 3)) if rig else None,
            corrections=pipeline.corrections,
            solved_by_gap_tv=diagnostics.warned_snapshots.get(SOLVED_BY_GAP_TV.key, []),
            record=finished_record(
                recipe, pipeline, diagnostics, gains.tolist(), frames.shape, "scitool.solve", started
            ),
        )
    raise raised_by_method  # Out here, it keeps its own type and traceback and gains nothing of ours.


def _collect(
    pipeline: Pipeline, progress: Callable[[int, int], object] | None
) -> tuple[Floats, Floats | None, Floats, list[Statistics]]:
    """Solve every snapshot, and return all the frames, their uncertainty if any, their gains, and the statistics."""
    count = len(pipeline.capture)
    shape, statistics = (count, *pipeline.stream.snapshot_shape), []
    frames, errors, gains = np.empty(shape, np.float32), None, np.empty(shape[:2], np.float32)
    with closing(pipeline.solve(range(count))) as stream:
        for number, solved in enumerate(stream):
            if count == 1:  # A copy would take a tenth of GAP-TV's time.
                frames = solved.frames[None]
            else:
                frames[number] = solved.frames
            if solved.uncertainty is not None:
                errors = np.empty(shape, np.float32) if errors is None else errors
                errors[number] = solved.uncertainty
            gains[number] = solved.gains
            statistics.append(solved.statistics)
            if progress:
                progress(number + 1, count)
    flat = (-1, *shape[2:])
    return frames.reshape(flat), None if errors is None else errors.reshape(flat), gains.ravel(), statistics


def reconstruct(
    meas: ArrayLike,
    mask: ArrayLike,
    method: str | Solver = "auto",
    *,
    weights: PathLike | None = None,
    bayer: str | None = None,
    peak: float | None = None,
    noise: float | None = None,
    align: bool | None = None,
    iterations: int | None = None,
    tv_weight: float | None = None,
    device: str = "auto",
    effort: str = "standard",
    separate: bool = False,
    precision: str = "auto",
    deflicker: bool = False,
    progress: Callable[[int, int], object] | None = None,
) -> Floats:
    """Return the frames x for which `meas = sum(mask * x)` in each snapshot, in the measurement's units.

    meas: (H, W) or (N, H, W). The result is (N*B, H, W). A masked array's masked pixels are left out.
    mask: (B, H, W).
    method: auto, gap-tv, unrolled, stformer, sparse, or your own `function(meas, mask)`. That is given one snapshot,
        (H, W) and (B, H, W) in float32 with white at 1, and returns (B, H, W) as an array or a tensor.
    weights: a file from `scitool train`, a published STFormer file, or "stformer-base". Default: the shipped ones.
    bayer: the sensor's 2x2 cell, such as RGGB. The result is then (N*B, H, W, 3) in RGB.
    peak: the scene's white, in the measurement's units. Default: estimated.
    noise: the standard deviation of the measurement's error, in its units. Default: estimated.
    align: by default, the mask's fit is checked, and the rig's drift, gains, stray light and bad pixels are
        corrected from `meas` itself. True searches harder. False corrects nothing, and only warns of a misfit.
    iterations, tv_weight: GAP-TV's. Default: 16, or 48 for a blurred mask, and 0.17.
    device: auto, cpu, cuda or cuda:N, for scitool's own methods.
    effort: fast, standard or best, for the learned methods.
    separate: solve each snapshot alone, without help from its neighbours.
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
        separate=separate,
        precision=precision,
        deflicker=deflicker,
        progress=progress,
    ).frames
