"""A mask from captures of each pattern under uniform light: M = (P - dark) / (all_on - dark), never thresholded."""

from dataclasses import dataclass

import numpy as np

from scitool.camera.capture import DEAD_RESPONSE
from scitool.camera.coding import MAX_TRANSMISSION
from scitool.camera.detail import correlation, detail
from scitool.camera.stack import Stack
from scitool.core import limits
from scitool.core.arrays import Array, Floats, as_floats, describe_shape
from scitool.core.errors import ScitoolError

_SAME_PATTERN = 0.9


@dataclass(frozen=True)
class Calibrated:
    """A calibration gives the mask, the dark frame and the flat field, and marks the pixels that cannot be used."""

    mask: Floats  # (P, H, W)
    dark: Floats
    flat: Floats  # Near 1 where brightest, and 0 at pixels that cannot be used.
    contrast: float  # (open - closed) / (open + closed), from the mask's 95th and 5th percentiles.
    dead: Array
    saturated: Array


def group_repeats(images: Stack, repeats: int) -> list[Stack]:
    """Split the images into one stack for each pattern. Repeats may follow one another, or the sequence may repeat."""
    count, extra = divmod(len(images), repeats)
    if extra or not count:
        raise ScitoolError(
            f"{images.label} has {len(images)} images, not a multiple of {repeats} repeats. Check --repeats."
        )

    def likeness(first: int, second: int) -> float:
        return correlation(*(detail(images.read(index, index + 1)[0]) for index in (first, second)))

    if min(repeats, count) > 1 and likeness(0, count) > likeness(0, repeats - 1) + 0.2 < likeness(1, count + 1):
        return [_every(images, pattern, count) for pattern in range(count)]
    return [images.span(pattern * repeats, (pattern + 1) * repeats) for pattern in range(count)]


def _every(images: Stack, first: int, step: int) -> Stack:
    def fetch(start: int, stop: int) -> Array:
        return np.concatenate([images.read(first + n * step, first + n * step + 1) for n in range(start, stop)])

    return Stack(images.label, (len(images) // step, *images.size), fetch)


def calibrate(patterns: list[Stack], dark: Stack, all_on: Stack, saturation: float | None) -> Calibrated:
    """Average the captures of each pattern, of the dark and of all mirrors on, and work out the mask from them."""
    for stack in (*patterns, dark):
        if stack.size != all_on.size:
            raise ScitoolError(
                f"{stack.label} is {describe_shape(stack.size)}, but {all_on.label} is {describe_shape(all_on.size)}. "
                "Take all captures with the same camera settings."
            )
    limits.check_values((len(patterns), *all_on.size), patterns[0].label)
    saturated = np.zeros(all_on.size, bool)

    def average(stack: Stack) -> Floats:
        total = np.zeros(stack.size)
        for image in stack.frames():
            total += image
            np.logical_or(saturated, image >= (saturation or np.inf), out=saturated)
        return as_floats(total / len(stack))

    black = average(dark)
    response = average(all_on) - black
    brightest = float(np.percentile(response, 99))
    if brightest <= 0 or response.mean() < 0.02 * brightest:
        raise ScitoolError(f"{all_on.label} is no brighter than {dark.label}. Check that the two are not swapped.")
    mask = np.stack([average(repeats) - black for repeats in patterns])
    dead = (response < DEAD_RESPONSE * brightest) & ~saturated
    usable = ~(dead | saturated)
    if usable.mean() < 0.05:
        raise ScitoolError(f"{all_on.label} is saturated nearly everywhere. Lower the light or the exposure.")
    mask *= usable / np.maximum(response, DEAD_RESPONSE * brightest)
    closed, opened = np.percentile(mask[:16, usable], (5, 95))
    if not 0.05 < opened < MAX_TRANSMISSION:
        raise ScitoolError(
            f"Open pixels of {patterns[0].label} are {opened:.2f} times as bright as {all_on.label}. "
            "Take both with the same light and exposure."
        )
    mask = mask.clip(0, MAX_TRANSMISSION)
    _check_distinct(mask, patterns[0].label)
    contrast = float((opened - max(closed, 0)) / (opened + max(closed, 0)))
    return Calibrated(as_floats(mask), black, as_floats(response / brightest * usable), contrast, dead, saturated)


def _check_distinct(mask: Floats, subject: str) -> None:
    details = [detail(pattern) for pattern in mask[:3]]
    if len(details) > 1 and correlation(details[0], details[1]) > _SAME_PATTERN:
        raise ScitoolError(
            f"The first two patterns of {subject} look the same, so --repeats is missing or too small. "
            "Give the number of captures taken of each pattern."
        )
