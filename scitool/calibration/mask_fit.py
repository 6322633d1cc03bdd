"""Whether a mask belongs to a measurement, with no truth.

The scene is mostly smooth, so the measurement's fine detail is its local mean times the relative detail of sum(M).
The slope of one on the other is near 1 for the right mask and 0 for a foreign one. It is taken at every shift at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from scitool.calibration.alignment import describe_shift
from scitool.calibration.constant_sum import Changes
from scitool.camera.capture import Camera, Capture, Exposure
from scitool.core.arrays import Array, Floats, as_floats
from scitool.core.wording import for_caller, option

_CROP = 256
_MIN_SIDE = 32
_MIN_SIDE_FOR_CHANGES = 48  # In a smaller picture, a wrong place or turn of a constant sum can match by chance.
_SURE = 7  # Standard errors. Chance reaches about 4.5 over all shifts.
_REACH, _SURE_IF_NEAR = 8, 5.5  # The same, over shifts of up to this many pixels.
_MAX_ERROR_TO_CONDEMN = 0.05
_MIN_SLOPE = 0.3
_CLEARLY_BETTER = 0.9  # A real mask that moves a row per frame is nearly as good a row off.

_TURNS: dict[str, Callable[[Array], Array]] = {
    "flipped top to bottom": lambda image: image[::-1],
    "flipped left to right": lambda image: image[:, ::-1],
    "flipped both ways": lambda image: image[::-1, ::-1],
    "transposed": lambda image: image.T,
    "transposed and flipped top to bottom": lambda image: image.T[::-1],
    "transposed and flipped left to right": lambda image: image.T[:, ::-1],
    "transposed and flipped both ways": lambda image: image.T[::-1, ::-1],
}

Verdict = Literal[
    "fits", "unknown", "shifted", "flipped", "transposed", "inverted", "foreign", "extra patterns", "unsummed"
]


@dataclass(frozen=True)
class MaskFit:
    """The fit check gives a verdict, the `shift` down and right that makes the mask fit, and any `advice`."""

    verdict: Verdict
    shift: tuple[int, int] = (0, 0)
    advice: str = ""


@dataclass(frozen=True)
class _Match:
    shift: tuple[int, int]
    slope: float
    unshifted: float
    error: float

    @property
    def is_found(self) -> bool:
        """Tell whether the mask shows in the measurement, beyond chance."""
        return self.slope > max(_SURE * self.error, _MIN_SLOPE)


def local_mean(image: Floats, camera: Camera) -> Floats:
    """Return the mean over 5x5 pixels of the same colour. The image may start anywhere in a Bayer cell."""
    mean = np.empty_like(image)
    for target, plane in zip(camera.planes(mean), camera.planes(image), strict=True):
        target[...] = cv2.blur(as_floats(plane), (5, 5))
    return mean


def relative_detail(light: Floats, camera: Camera) -> Floats:
    """Return how far each pixel is from its local mean, as a share of that mean."""
    mean = local_mean(light, camera)
    return as_floats((light - mean) / np.maximum(mean, 0.25 * light.mean() + 1e-12))


def has_constant_sum(patterns: Floats, camera: Camera) -> bool:
    """Tell whether all pixels get the same light, so that a still scene shows no trace of the mask.

    Pixels that get none, as in a dead border, do not count.
    """
    light = patterns[:, *centre(patterns.shape[1:], _CROP // 4)].sum(0)
    is_lit = light > 0
    return is_lit.mean() > 0.8 and bool(np.quantile(np.abs(relative_detail(light, camera))[is_lit], 0.75) < 0.01)


def centre(size: tuple[int, ...], side: int) -> tuple[slice, slice]:
    """Return the index of a middle crop of at most `side` pixels, which a flip maps onto itself."""
    rows, columns = (slice(margin := max(length - side + 1, 0) // 2, length - margin) for length in size)
    return rows, columns


def check_fit(capture: Capture, left_out: Sequence[Floats] = ()) -> MaskFit:
    """Check that the mask belongs to the capture. `left_out` are patterns of its file that should leave no trace."""
    if _is_unsummed(capture):
        return MaskFit(
            "unsummed",
            advice="The measurement is zero wherever the matching mask pattern is, so it looks like the masked frames "
            "and not their sum. Sum each exposure's frames into one snapshot.",
        )
    if min(capture.raw.size) < _MIN_SIDE:
        return MaskFit("unknown")
    camera, crop = capture.camera, centre(capture.raw.size, _CROP)
    exposures = {snapshot: capture.exposure(snapshot) for snapshot in capture.sample(3)}
    snapshot = max(exposures, key=lambda each: exposures[each].meas[crop].sum())
    patterns = camera.masks.of(snapshot)[:, *crop]
    detail, mean = _measured_detail(exposures[snapshot], patterns, crop, camera)
    if not mean.any():
        return MaskFit("unknown")
    if has_constant_sum(patterns, camera):
        fit = _fit_by_changes(capture, _fit_by_motion(exposures[snapshot].meas[crop], patterns, camera))
        return MaskFit("unknown") if fit.advice and min(capture.raw.size) < _MIN_SIDE_FOR_CHANGES else fit

    expected = relative_detail(patterns.sum(0), camera)
    match = _match(detail, mean, expected)
    if match.is_found:
        if match.slope - match.unshifted > max((1 - _CLEARLY_BETTER) * match.slope, 2 * match.error):
            return _shifted(match.shift)
        if unused := _unused_patterns(detail * mean, patterns, camera):
            return unused
        if any(_also_shows(each[crop], detail, mean, patterns, camera) for each in left_out):
            advice = f"A pattern that was left out shows in the measurement too. Check {_choice_of_patterns()}."
            return MaskFit("fits", advice=advice)
        return MaskFit("fits")
    for name, turn in _TURNS.items():
        if turn(expected).shape == expected.shape and _match(detail, mean, as_floats(turn(expected))).is_found:
            return _turned(name)
    if _match(detail, mean, -expected).is_found:
        advice = "The mask looks inverted: light passed where it is closed. Swap its open and closed values."
        return MaskFit("inverted", advice=advice)
    if match.error > _MAX_ERROR_TO_CONDEMN or match.slope > _SURE * match.error:
        return MaskFit("unknown")
    return _foreign()


def _foreign() -> MaskFit:
    return MaskFit(
        "foreign",
        advice="The mask does not fit the measurement: it looks foreign to it, or has drifted far. Use the mask "
        f"of this capture, check {_choice_of_patterns()}, or calibrate again.",
    )


def _choice_of_patterns() -> str:
    return for_caller(command="--frames and --first-pattern", python="which patterns the mask holds")


def _shifted(shift: tuple[int, int]) -> MaskFit:
    advice = (
        f"The mask looks shifted: it fits when moved {describe_shift(*shift)}. Give {option('align', True)} to "
        f"correct that. If the mask moves from frame to frame, check {_choice_of_patterns()} too."
    )
    return MaskFit("shifted", shift, advice)


def _turned(name: str) -> MaskFit:
    advice = f"The mask fits only when {name}. Save it that way, with the measurement's orientation."
    return MaskFit("transposed" if name.startswith("transposed") else "flipped", advice=advice)


def _fit_by_changes(capture: Capture, in_one_snapshot: MaskFit) -> MaskFit:
    """Check a mask whose sum is constant by what differs between snapshots, which shows far fainter changes."""
    if len(capture) < 2:
        return in_one_snapshot
    changes = Changes(capture)
    if shift := changes.whole_shift():
        return _shifted(shift) if any(shift) else MaskFit("fits")
    if in_one_snapshot.verdict != "unknown" or not changes.look_foreign():
        return in_one_snapshot
    pattern = capture.camera.masks.of(0)[0]
    for name, turn in _TURNS.items():
        if turn(pattern).shape == pattern.shape and changes.whole_shift(turn):
            return _turned(name)
    return _foreign()


def _fit_by_motion(meas: Floats, patterns: Floats, camera: Camera) -> MaskFit:
    """Check a mask whose sum is constant in one snapshot, where it shows only if the scene changes strongly.

    There, two neighbours differ the more, the more their patterns do.
    """
    step, meas = 2 if camera.bayer else 1, meas / np.abs(meas).max()

    def steps(images: Floats, axis: int) -> Floats:
        return as_floats(np.abs(images - np.roll(images, step, axis)).reshape(-1, *meas.shape).sum(0))

    def detail(image: Floats) -> Floats:
        return as_floats(image - cv2.blur(image, (9, 9)))

    seen = [
        detail(each / (cv2.blur(each, (9, 9)) + each.mean() + 1e-12)) for each in (steps(meas, -1), steps(meas, -2))
    ]

    def best_shift(mask: Floats) -> tuple[int, int] | None:
        pairs = zip(seen, (detail(steps(mask, axis)) for axis in (-1, -2)), strict=True)
        spectra = [cv2.mulSpectrums(cv2.dft(first), cv2.dft(second), 0, conjB=True) for first, second in pairs]
        scores = cv2.idft(spectra[0] + spectra[1])
        near = np.roll(scores, (_REACH, _REACH), (0, 1))[: 2 * _REACH + 1, : 2 * _REACH + 1]
        if near.max() <= _SURE_IF_NEAR * scores.std():
            return None
        row, column = np.unravel_index(near.argmax(), near.shape)
        return (0, 0) if scores[0, 0] > 0.5 * near.max() else (int(row) - _REACH, int(column) - _REACH)

    if shift := best_shift(patterns):
        return _shifted(shift) if any(shift) else MaskFit("fits")
    for name, turn in _TURNS.items():
        if turn(meas).shape == meas.shape and best_shift(as_floats([turn(each) for each in patterns])):
            return _turned(name)
    return MaskFit("unknown")


def _also_shows(pattern: Floats, detail: Floats, mean: Floats, patterns: Floats, camera: Camera) -> bool:
    """Tell whether a pattern that the mask leaves out has left as strong a trace as those in it."""
    # Fitted together, since the patterns of a moving mask resemble their neighbours.
    terms = np.array([(mean * relative_detail(each, camera)).ravel() for each in (patterns.sum(0), pattern)])
    terms[1] /= len(patterns)
    inverse = np.linalg.pinv(terms.astype(np.float64) @ terms.T)
    used, other = inverse @ (terms @ detail.ravel())
    return bool(other > max(0.7 * used, _SURE * detail.std() * np.sqrt(inverse[1, 1])))


def _measured_detail(
    exposure: Exposure, patterns: Floats, crop: tuple[slice, slice], camera: Camera
) -> tuple[Floats, Floats]:
    """Return the measurement's fine detail and local mean. Pixels that were left out get none: zeros fit any mask."""
    meas = exposure.meas[crop] / (np.abs(exposure.meas[crop]).max() or 1)
    kept = as_floats(exposure.mask[:, *crop].any(0) | ~patterns.any(0))
    share = local_mean(kept, camera)
    mean = local_mean(meas, camera) / np.maximum(share, 0.1) * kept * (share > 0.7)
    return as_floats(meas - mean), as_floats(mean.clip(0))


def _match(detail: Floats, mean: Floats, expected: Floats) -> _Match:
    spectra = cv2.mulSpectrums(cv2.dft(detail * mean), cv2.dft(expected), 0, conjB=True)
    slopes = cv2.idft(spectra, flags=cv2.DFT_SCALE) / (np.square(mean).sum() * np.square(expected).mean())
    best = np.unravel_index(slopes.argmax(), slopes.shape)
    rows, columns = (
        (int(at) + length // 2) % length - length // 2 for at, length in zip(best, slopes.shape, strict=True)
    )
    error = 1.4826 * float(np.median(np.abs(slopes[::3, ::3])))
    return _Match((rows, columns), float(slopes[best]), float(slopes[0, 0]), error)


def _unused_patterns(weighted_detail: Floats, patterns: Floats, camera: Camera) -> MaskFit | None:
    """Return a verdict if only some of the patterns have left their trace in the measurement."""
    flat = (weighted_detail - weighted_detail.mean()).ravel()
    traces = patterns.reshape(len(patterns), -1) @ flat
    error = float(np.linalg.norm(flat) * patterns[0].std())
    used = np.flatnonzero(traces > 0.4 * traces.max())
    if traces.max() < 3 * _SURE * error or len(used) < 2 or len(used) != used[-1] - used[0] + 1:
        return None
    unused = np.delete(traces, used)
    if len(unused) < 2 or abs(np.median(unused)) > 0.1 * traces.max() or not camera.masks.is_fixed:
        return None
    remedy = for_caller(
        command=f"--frames {len(used)}" + (f" and raise --first-pattern by {used[0]}" if used[0] else ""),
        python=f"mask[{used[0]}:{used[-1] + 1}] as the mask",
    )
    return MaskFit(
        "extra patterns",
        advice=f"Only {len(used)} of the {len(patterns)} patterns show in the measurement. Unless the scene was dark "
        f"for the rest, give {remedy}.",
    )


def _is_unsummed(capture: Capture) -> bool:
    patterns = capture.camera.masks.of(0)
    if min(len(capture), len(patterns)) < 2:
        return False
    for raw, pattern in zip(capture.raw.read(0, 2), patterns[:2], strict=True):
        closed_alone = (pattern == 0) & patterns.any(0)
        if not (closed_alone.any() and raw.any()) or raw[closed_alone].any():
            return False
    return True
