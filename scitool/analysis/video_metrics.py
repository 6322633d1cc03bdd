"""PSNR and SSIM as the field computes them."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from scitool.analysis.scores import Scores
from scitool.camera.bayer import to_mosaic
from scitool.camera.stack import Stack
from scitool.core.arrays import Array, describe_shape
from scitool.core.errors import ScitoolError, warn
from scitool.core.overlap import read_ahead
from scitool.core.wording import for_caller, option

_USUAL_PEAKS = (1, 255, 1023, 4095, 65535)
_OVERSHOOT = 0.1  # Resampling and noise carry a truth a little past its white.
_DIM_SHARE = 0.1
_MAX_PSNR = 100.0  # Or one perfect frame would make the mean infinite.
_WINDOW = 11
SCALE_MISMATCH = 1.8


def psnr(result: Array, truth: Array, peak: float) -> float:
    """Return the peak signal-to-noise ratio of one frame in dB, at most 100."""
    error = cv2.norm(result, truth, cv2.NORM_L2SQR) / result.size
    return min(10 * math.log10(peak**2 / error), _MAX_PSNR) if error else _MAX_PSNR


def ssim(result: Array, truth: Array, peak: float) -> float:
    """Return the structural similarity of one frame (Wang et al., 2004), with an 11x11 Gaussian window of sigma 1.5."""
    x, y = result.astype(np.float64) / peak, truth.astype(np.float64) / peak
    valid = (slice(_WINDOW // 2, -(_WINDOW // 2)),) * 2
    mean_x, mean_y, squares, product = (
        cv2.GaussianBlur(each, (_WINDOW, _WINDOW), 1.5)[valid] for each in (x, y, x * x + y * y, x * y)
    )
    means, mean_squares = mean_x * mean_y, mean_x**2 + mean_y**2
    luminance = (2 * means + 0.01**2) / (mean_squares + 0.01**2)
    return float(np.mean(luminance * (2 * (product - means) + 0.03**2) / (squares - mean_squares + 0.03**2)))


def peak_holding(highest: float) -> float | None:
    """Return the first of the usual white values that holds `highest`, give or take 10%."""
    return next((each for each in _USUAL_PEAKS if highest <= each * (1 + _OVERSHOOT + 1e-6)), None)


def usual_peak(truth: Stack) -> float:
    """Return the white value at which a truth is scored when none is given or recorded."""
    highest = max(float(chunk.max()) for chunk in truth.chunks())
    peak = peak_holding(highest)
    if peak is None:
        raise ScitoolError(
            f"{truth.label} goes up to {highest:g}, past any usual white value. Give it with {option('peak')}."
        )
    if highest < _DIM_SHARE * peak:
        warn(
            f"{truth.label} goes up to only {highest:.4g}, so a peak of {peak} flatters the scores. Check "
            f"{option('peak')}."
        )
    return peak


def score_frames(
    name: str, result: Stack, truth: Stack, peak: float, order: str | None, check_scale: bool = True
) -> Scores:
    """Score each frame against its truth. With a Bayer order, colour is also scored on the mosaic, as in the papers."""
    if result.shape != truth.shape:
        raise ScitoolError(
            f"The shapes differ: {result.label} is {describe_shape(result.shape)} and {truth.label} is "
            f"{describe_shape(truth.shape)} (frames x rows x columns). "
            + for_caller(command="Give this result's own truth with --truth.", python="Give this result's own truth.")
        )
    if min(truth.size) < _WINDOW:
        raise ScitoolError(f"{truth.label} is too small for SSIM. Give frames of at least {_WINDOW} pixels a side.")
    rows = []
    energies, sums = np.zeros(2), np.zeros(2)
    lowest = highest = 0.0
    as_given = reversed_channels = 0.0
    for mine, true in _pairs(result, truth):
        energies += cv2.norm(mine, cv2.NORM_L2SQR), cv2.norm(true, cv2.NORM_L2SQR)
        sums += mine.sum(dtype=float), true.sum(dtype=float)
        lowest, highest = min(lowest, float(true.min())), max(highest, float(true.max()))
        mine = mine.clip(0, peak)
        row = {"psnr": psnr(mine, true, peak), "ssim": ssim(mine, true, peak)}
        if truth.is_colour:
            as_given += cv2.norm(mine, true)
            reversed_channels += cv2.norm(mine, true[..., ::-1].copy())
            if order:
                mosaics = to_mosaic(mine, order), to_mosaic(true, order)
                row |= {"psnr_bayer": psnr(*mosaics, peak), "ssim_bayer": ssim(*mosaics, peak)}
        rows.append(row)
    mine_level, true_level = np.sqrt(energies / math.prod(truth.shape))
    # A blurred spot or added noise changes the root mean square, but only other units change the mean as well.
    if check_scale and _are_far_apart(mine_level, true_level) and _are_far_apart(*np.abs(sums)):
        raise ScitoolError(
            f"The scales differ: {truth.label} is about {true_level / mine_level:.3g} times {result.label} (root mean "
            f"squares {true_level:.3g} and {mine_level:.3g}). If only units differ, "
            + for_caller(command="give the factor with --scale.", python="multiply the frames by that factor.")
        )
    if lowest < -_OVERSHOOT * peak or highest > (1 + _OVERSHOOT + 1e-6) * peak:
        warn(
            f"{truth.label} runs from {lowest:.4g} to {highest:.4g}, but results are clipped to 0..{peak:g}, so the "
            f"scores are too low. Check {option('peak')}, and shift a signed scene above zero."
        )
    if reversed_channels < 0.7 * as_given:
        remedy = for_caller(command="Add --bgr", python="Give truth[..., ::-1]")
        warn(
            f"{name}: red and blue look swapped against {truth.label}. {remedy} for a BGR truth, or check "
            f"{option('bayer')}."
        )
    return Scores(name, rows, {"truth": truth.label, "peak": peak, "frames": len(rows)})


def _are_far_apart(first: float, second: float) -> bool:
    return bool(first and second) and not 1 / SCALE_MISMATCH < first / second < SCALE_MISMATCH


def _pairs(result: Stack, truth: Stack) -> Iterator[tuple[Array, Array]]:
    return read_ahead(zip(result.frames(), truth.frames(), strict=True))
