"""Scenes as labs film them, for `simulate --scene`. Any frame is drawn on demand, in 0..255."""

from collections.abc import Callable

import numpy as np

from scitool.camera.stack import Stack
from scitool.core.arrays import Array, Floats, as_floats
from scitool.simulation.drawing import Rng, clouds, disc, spots
from scitool.simulation.scene import generated_scene

Size = tuple[int, int]
Draw = Callable[[int], Array]  # The frame at a time, in 0..1.

_PIXELS_PER_PARTICLE, _PIXELS_PER_CELL = 450, 2500
_MAX_PARTICLES, _MAX_CELLS = 4000, 200
_FLASH_PERIOD = 11  # Frames. It is prime, so that flashes fall on every place in a snapshot.
_SPIKE_DECAY = 1.5  # Frames.
_SHAKE_X, _SHAKE_Y = (0.3, 0.09), (0.15, 0.21)  # Each is an amplitude in pixels, and cycles per frame.
_SPECKLE_SIGMA = 1.5  # Pixels.
_TINT = np.array([0.55, 1.0, 0.45], np.float32)  # Of green fluorescence.


def named_scene(name: str | None, count: int, size: Size, colour: bool, seed: int) -> Stack:
    """Return `count` frames of a lab scene, or of the built-in scene for any other name."""
    return (
        lab_scene(name, count, size, colour, seed)
        if name and name in SCENES
        else generated_scene(count, size, colour, seed)
    )


def lab_scene(name: str, count: int, size: Size, colour: bool, seed: int) -> Stack:
    """Return `count` frames of the scene of this name, in 0..255."""
    draw = SCENES[name](size, np.random.default_rng([seed, 1]))

    def fetch(start: int, stop: int) -> Array:
        frames = 255 * as_floats([draw(time) for time in range(start, stop)]).clip(0, 1)
        return frames[..., None] * _TINT if colour else frames

    return Stack("the generated scene", (count, *size, 3) if colour else (count, *size), fetch)


def _haze(size: Size, level: float, rng: Rng) -> Floats:
    return as_floats(level * (1 + 0.25 * clouds(size, 48, rng) + 0.08 * clouds(size, 7, rng)))


def _particles(size: Size, rng: Rng) -> Draw:
    """Draw seeds in a channel's flow, at up to three pixels a frame, each with a slow sideways sway."""
    count = int(np.clip(size[0] * size[1] / _PIXELS_PER_PARTICLE, 3, _MAX_PARTICLES))
    field = np.add(size, 12)  # They enter and leave out of sight.
    starts, phases = rng.uniform(0, field, (count, 2)), rng.uniform(0, 2 * np.pi, count)
    speeds = 0.4 + 2.6 * np.sin(np.pi * starts[:, 0] / field[0])
    sigmas, heights, haze = rng.uniform(0.8, 1.4, count), rng.uniform(0.5, 0.95, count), _haze(size, 0.04, rng)

    def draw(time: int) -> Array:
        centres = (starts + np.column_stack([4 * np.sin(time / 9 + phases), speeds * time])) % field - 6
        return haze + spots(size, centres[None], sigmas, heights)[0]

    return draw


def _flash(size: Size, rng: Rng) -> Draw:
    """Draw a dim, still scene, and now and then a bright glow that lasts one frame."""
    haze, seed = _haze(size, 0.1, rng), int(rng.integers(2**32))

    def draw(time: int) -> Array:
        number, phase = divmod(time, _FLASH_PERIOD)
        if phase != 1:
            return haze
        own = np.random.default_rng([seed, number])
        centre, sigma = own.uniform(0.25, 0.75, 2) * size, own.uniform(0.04, 0.1, 1) * min(size)
        return haze + spots(size, centre[None, None], sigma, np.array([0.85]))[0]

    return draw


def _cells(size: Size, rng: Rng) -> Draw:
    """Draw round cells that each spike at their own rate, and fade within a few frames."""
    count = int(np.clip(size[0] * size[1] / _PIXELS_PER_CELL, 2, _MAX_CELLS))
    centres, radii = rng.uniform(0.08, 0.92, (count, 2)) * size, rng.uniform(5, 9, count)
    periods, phases = rng.integers(7, 30, count), rng.integers(30, size=count)
    resting, texture, haze = rng.uniform(0.3, 0.5, count), 1 + 0.1 * clouds(size, 3, rng), _haze(size, 0.08, rng)

    def draw(time: int) -> Array:
        brightness = resting * (1 + 0.8 * np.exp(-((time + phases) % periods) / _SPIKE_DECAY))
        cells = np.zeros(size, np.float32)
        for centre, radius, level in zip(centres, radii, brightness, strict=True):
            top, left = np.maximum(centre - radius - 4, 0).astype(int)
            window = cells[top : top + int(2 * radius) + 10, left : left + int(2 * radius) + 10]
            body = disc((len(window), window.shape[1]), centre - (top, left), radius, 2, 1)
            np.maximum(window, level * body, out=window)
        return haze + cells * texture

    return draw


def _vibration(size: Size, rng: Rng) -> Draw:
    """Draw a speckled plate that shakes by a fraction of a pixel, at one frequency in x and another in y."""
    down, across = np.fft.fftfreq(size[0])[:, None], np.fft.rfftfreq(size[1])
    waves = np.fft.rfft2(rng.normal(size=size)) * np.exp(-2 * (np.pi * _SPECKLE_SIGMA) ** 2 * (down**2 + across**2))
    waves *= 0.15 / np.fft.irfft2(waves, size).std()

    def draw(time: int) -> Array:
        x, y = (amplitude * np.sin(2 * np.pi * rate * time) for amplitude, rate in (_SHAKE_X, _SHAKE_Y))
        return 0.5 + np.fft.irfft2(waves * np.exp(-2j * np.pi * down * y) * np.exp(-2j * np.pi * across * x), size)

    return draw


SCENES = {"particles": _particles, "flash": _flash, "cells": _cells, "vibration": _vibration}
