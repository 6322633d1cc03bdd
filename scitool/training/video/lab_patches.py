"""Generated patches of what labs film. Each is (T, side, side), not negative, and at no particular scale."""

from collections.abc import Callable

import cv2
import numpy as np

from scitool.core.arrays import Array, Floats, as_floats
from scitool.simulation.drawing import Rng, clouds, disc, log_uniform, spots, warp
from scitool.training.video.motion import Shot, moving_silhouette

Footage = Callable[[int], Floats]  # This many frames of gray, everyday video.
_MAX_PARTICLES = 500


def draw_lab_patch(footage: Footage, shot: Shot, rng: Rng) -> Floats:
    """Return a random scene of a kind that labs film, which may flicker and have grain."""
    shares = np.array(list(_KINDS.values()))
    make = list(_KINDS)[rng.choice(len(shares), p=shares / shares.sum())]
    patch = make(footage, shot, rng).clip(0)
    if rng.random() < 0.12:
        patch = patch * flicker(shot.frames, rng)
    if rng.random() < 0.25:  # The scene's own grain, new in each frame.
        patch = patch + rng.standard_normal(patch.shape, np.float32) * np.sqrt(patch * patch.max()) * log_uniform(
            rng, 0.004, 0.12
        )
    patch = np.flip(patch, tuple(axis for axis in (1, 2) if rng.random() < 0.5)).clip(0)
    return as_floats(patch.swapaxes(1, 2) if rng.random() < 0.5 else patch)


def coloured(patch: Floats, rng: Rng) -> Floats:
    """Return (T, H, W) as RGB, with one tint for the dark parts and another for the bright ones."""
    dark, bright = rng.uniform(0.15, 1, (2, 3)) ** rng.random()
    tone = patch[..., None] / (patch.max() + 1e-9)
    variation = np.dstack([1 + 0.15 * rng.random() * clouds(patch.shape[1:], 30, rng) for _ in range(3)])
    return as_floats(patch[..., None] * (dark + (bright - dark) * tone) * variation.clip(0))


def flicker(frames: int, rng: Rng) -> Floats:
    """Return each frame's brightness, (T, 1, 1), under an unsteady lamp or a shutter with uneven ends."""
    kind, depth = rng.choice(3, p=(0.3, 0.5, 0.2)), log_uniform(rng, 0.03, 0.5)
    if kind == 0:
        change = rng.normal(size=frames)
    elif kind == 1:
        change = np.sin(np.arange(frames) * rng.uniform(0.3, np.pi) + rng.uniform(0, 2 * np.pi))
    else:
        change = np.zeros(frames)
        change[[0, -1]] = rng.normal(0, 1.5, 2)
    return as_floats(np.exp(depth * change))[:, None, None]


def _texture(side: int, rng: Rng) -> Floats:
    """Return noise of several grain sizes, with a spread near 1."""
    finest, roughness = log_uniform(rng, 1, 12), rng.uniform(0.3, 1.2)
    total = sum(roughness**-octave * clouds((side, side), finest * 2.3**octave, rng) for octave in range(3))
    return as_floats(total / (np.std(total) + 1e-6))


def _backdrop(footage: Footage, side: int, rng: Rng) -> Floats:
    """Return a still picture whose brighter parts are near 1."""
    kind = rng.random()
    if kind < 0.25:
        return footage(1)[0]
    shading = 1 + rng.choice((0, 0.03, 0.2)) * clouds((side, side), log_uniform(rng, 15, 80), rng)
    return as_floats(shading * (1 + (log_uniform(rng, 0.01, 0.35) * _texture(side, rng) if kind < 0.62 else 0))).clip(0)


def _pulses(frames: int, rng: Rng) -> Array:
    """Return a brightness over time, from 0 to 1: one frame, a decay, a swell, a switch or blinking."""
    since = np.arange(frames) - rng.integers(frames)
    kind = rng.choice(5, p=(0.4, 0.25, 0.15, 0.08, 0.12))
    if kind == 0:
        return 1.0 * (since == 0)
    if kind == 1:
        return np.exp(-np.abs(since) / log_uniform(rng, 0.4, 8)) * (since >= 0)
    if kind == 2:
        return np.exp(-0.5 * ((since + rng.uniform(-0.5, 0.5)) / log_uniform(rng, 0.4, 3)) ** 2)
    if kind == 3:
        return 1.0 * ((since >= 0) == (rng.random() < 0.5))
    return 1.0 * (rng.random(frames) < rng.uniform(0.1, 0.5))


def _particle_paths(count: int, frames: int, side: int, rng: Rng) -> Array:
    """Return (T, K, 2) places, which mix a swirling stream, each particle's own heading, and Brownian steps."""
    field = side + 16
    starts = rng.uniform(0, field, (count, 2))
    speed = log_uniform(rng, 0.1, 3) if rng.random() < 0.5 else rng.uniform(1, 7)
    stream = rng.normal(0, 0.7, 2) + (starts / field - 0.5) @ rng.normal(0, rng.choice((0.1, 1.0)), (2, 2))
    own = rng.normal(0, 0.7, (count, 2))
    if rng.random() < 0.5:
        own /= np.linalg.norm(own, axis=1, keepdims=True)
    stream_share, own_share, brownian_share = rng.dirichlet((0.35, 0.3, 0.15)) ** 0.5
    steps = stream_share * stream + own_share * own + 0.4 * brownian_share * rng.normal(size=(frames, count, 2))
    return (starts + speed * steps.cumsum(0)) % field - 8


def _particles(footage: Footage, shot: Shot, rng: Rng) -> Floats:
    frames, side = shot.frames, shot.side
    sigma = log_uniform(rng, 0.45, 1.6) if rng.random() < 0.65 else log_uniform(rng, 1.2, 5)
    count = int(np.clip((side + 16) ** 2 * log_uniform(rng, 4e-4, 0.04) / max(sigma, 1) ** 1.3, 2, _MAX_PARTICLES))
    paths = _particle_paths(count, frames, side, rng)
    sigmas = sigma * np.exp(rng.normal(0, rng.choice((0, 0.1, 0.35)), count))
    heights = rng.uniform(rng.choice((1, 0.6, 0.1)), 1, count) * np.ones((frames, 1))
    if rng.random() < 0.12:
        heights *= np.column_stack([_pulses(frames, rng) for _ in range(count)])
    image = spots((side, side), paths, sigmas, heights)
    kind = rng.random()
    if kind < 0.15:  # A halo, as in bright field.
        image = 1.5 * image - rng.uniform(0.3, 1) * spots((side, side), paths, sigmas * rng.uniform(1.3, 2), heights)
    elif kind < 0.3:  # Flat tops, as of droplets or saturated beads.
        image = np.tanh((rng.uniform(1.5, 5) * image + 1e-6) ** rng.uniform(1, 3))
    backdrop = _backdrop(footage, side, rng)
    if rng.random() < (0.8 if kind < 0.15 else 0.3):
        return as_floats(backdrop * (1 - image * log_uniform(rng, 0.15, 1) * rng.choice((1, 1, 1, -1))))
    return as_floats(image + backdrop * (0 if rng.random() < 0.25 else log_uniform(rng, 0.01, 0.4)))


def _flashes(footage: Footage, shot: Shot, rng: Rng) -> Floats:
    frames, side = shot.frames, shot.side
    scene = footage(frames) if rng.random() < 0.25 else _backdrop(footage, side, rng)
    patch: Array = scene * log_uniform(rng, 0.015, 0.6) * np.ones((frames, 1, 1))
    for _ in range(rng.choice((1, 1, 2, 4))):
        centre, kind = rng.uniform(0, side, 2), rng.random()
        growth = np.exp(rng.choice((0, 0, 0.15)) * (np.arange(frames) - frames / 2) * 8 / frames)
        if kind < 0.6:
            centres = np.broadcast_to(centre, (frames, 1, 2))
            shape: Array = spots((side, side), centres, log_uniform(rng, 1.2, 30) * growth[:, None], np.ones(1))
        elif kind < 0.8:
            radius, softness = log_uniform(rng, 2, 25), log_uniform(rng, 0.8, 8)
            shape = np.stack([disc((side, side), centre, radius * each, softness) for each in growth])
        else:  # A spark's filament.
            ridge = clouds((side, side), 25, rng) + 0.1 * _texture(side, rng)
            shape = disc((side, side), centre, side / 3, side / 3) / (1 + (ridge / log_uniform(rng, 0.03, 0.3)) ** 4)
        lit = shape * (scene if rng.random() < 0.25 else 1)
        patch = patch + lit * _pulses(frames, rng)[:, None, None] * rng.uniform(0.3, 1)
    return as_floats(patch)


def _cells(footage: Footage, shot: Shot, rng: Rng) -> Floats:
    frames, side = shot.frames, shot.side
    radius, softness = log_uniform(rng, 2, 14), log_uniform(rng, 0.5, 5)
    texture = (1 + log_uniform(rng, 0.01, 0.3) * _texture(side, rng)).clip(0)
    patch = _backdrop(footage, side, rng) * log_uniform(rng, 0.02, 0.5) * np.ones((frames, 1, 1), np.float32)
    swing = log_uniform(rng, 0.15, 2.5)
    for _ in range(int(np.clip((side / radius) ** 2 * log_uniform(rng, 0.015, 0.15), 1, 30))):
        centre, size, stretch = rng.uniform(0, side, 2), radius * rng.uniform(0.7, 1.3), np.exp(rng.normal(0, 0.12))
        body = disc((side, side), centre, size, softness, stretch)
        if rng.random() < 0.2:  # A dark nucleus.
            body *= 1 - 0.7 * disc((side, side), centre, size / 2, softness, stretch)
        brightness = rng.uniform(0.3, 1) * (1 + swing * (rng.random() < 0.7) * _pulses(frames, rng))
        patch += body * texture * as_floats(brightness)[:, None, None]
    return _shaken(patch, log_uniform(rng, 0.03, 0.6), rng) if rng.random() < 0.25 else patch


def _silhouettes(footage: Footage, shot: Shot, rng: Rng) -> Floats:
    """Return opaque shapes against the light, and clear ones that bend it."""
    frames, side = shot.frames, shot.side
    backdrop = _backdrop(footage, side, rng)
    patch = backdrop * np.ones((frames, 1, 1), np.float32)
    rows, columns = np.mgrid[:side, :side]
    for _ in range(rng.integers(1, 4)):
        cover = moving_silhouette(shot, rng)
        if rng.random() < 0.6:
            patch += cover * (log_uniform(rng, 0.01, 0.5) - patch)
            continue
        rim, power, shade = log_uniform(rng, 1, 5), rng.normal(0, 25), rng.uniform(0.2, 1)
        for frame, each in zip(patch, cover, strict=True):
            thickness = cv2.GaussianBlur(each, (0, 0), rim)
            down, across = np.gradient(thickness * rim)
            bent = warp(frame, rows + power * down, columns + power * across)
            frame += each * (bent * (1 - 2 * shade * (1 - thickness)).clip(0) + shade * down - frame)
    return as_floats(patch.max() - patch if rng.random() < 0.2 else patch)


def _shaken(patch: Array, amplitude: float, rng: Rng) -> Floats:
    """Return the patch as it vibrates in one mode."""
    side = patch.shape[1]
    rows, columns = np.mgrid[:side, :side]
    mode = 1 + rng.choice((0, 0, 0.3, 1)) * clouds((side, side), log_uniform(rng, 30, 120), rng)
    swings = amplitude * np.sin(
        np.arange(len(patch)) * (log_uniform(rng, 0.1, 2.5) if rng.random() < 0.5 else rng.uniform(0.3, np.pi))
        + rng.uniform(0, 2 * np.pi)
    )
    down, across = rng.normal(size=2)
    moves = (swing * mode for swing in swings)
    return as_floats(
        [warp(each, rows + down * by, columns + across * by) for each, by in zip(patch, moves, strict=True)]
    )


def _vibration(footage: Footage, shot: Shot, rng: Rng) -> Floats:
    frames, side = shot.frames, shot.side
    kind, size = rng.random(), (side, side)
    if kind < 0.15:  # Laser speckle.
        grain = log_uniform(rng, 1.5, 7)
        picture = (clouds(size, grain, rng) ** 2 + clouds(size, grain * 1.1, rng) ** 2) / 6
    elif kind < 0.3:  # Any rough surface.
        picture = (1 + log_uniform(rng, 0.08, 0.4) * _texture(side, rng)).clip(0)
    elif kind < 0.42:  # Bars and plates with straight edges.
        rows, columns = np.mgrid[:side, :side]
        turn, picture = rng.choice((rng.normal(0, 0.01), rng.uniform(0, np.pi))), np.full(size, rng.random())
        for edge in np.sort(rng.uniform(-side, side, rng.integers(3, 14))):
            beyond = np.tanh((rows * np.cos(turn) - columns * np.sin(turn) - edge) * log_uniform(rng, 0.5, 2.5))
            picture = picture + (0.5 + 0.5 * beyond) * (rng.random() - picture)
    elif kind < 0.57:  # Painted speckle.
        picture = 0.55 + 0.45 * np.tanh(log_uniform(rng, 0.5, 4) * clouds(size, log_uniform(rng, 2, 9), rng))
    elif kind < 0.75:  # A grating or a chequerboard.
        turn = rng.uniform(0, np.pi) if rng.random() < 0.5 else rng.normal(0, 0.03)
        rows, columns = np.mgrid[:side, :side] * 2 * np.pi / log_uniform(rng, 3, 24)
        waves = np.sin(rows * np.cos(turn) + columns * np.sin(turn) + rng.random() * clouds(size, 40, rng))
        if rng.random() < 0.3:
            waves *= np.sin(columns * np.cos(turn) - rows * np.sin(turn))
        picture = 0.55 + 0.45 * np.tanh(log_uniform(rng, 0.7, 3) * waves)
    else:
        picture = footage(1)[0]
    if rng.random() < 0.5:  # Only a part has the pattern.
        picture = picture + moving_silhouette(shot._replace(frames=1), rng)[0] * (rng.random() ** 2 - picture)
    return _shaken(np.broadcast_to(as_floats(picture), (frames, *size)), log_uniform(rng, 0.04, 1.5), rng)


def _flames(footage: Footage, shot: Shot, rng: Rng) -> Floats:
    """Return flames or smoke: two textures that a swirling stream carries, one turning into the other."""
    frames, side = shot.frames, shot.side
    rows, columns = np.mgrid[:side, :side]
    down, across = np.gradient(clouds((side, side), 25, rng) * 12 * rng.random())
    speed, churn = log_uniform(rng, 0.2, 3) * shot.pace, log_uniform(rng, 0.02, 0.4)
    first, second = (cv2.GaussianBlur(_texture(side, rng), (0, 0), log_uniform(rng, 0.5, 3)) for _ in range(2))
    outline = rng.uniform(-0.8, 0.5) + clouds((side, side), 40, rng)
    density = [
        warp(
            np.cos(churn * t) * first + np.sin(churn * t) * second,
            rows + speed * t * (1 + across),
            columns - speed * t * down,
        )
        for t in np.arange(frames) - frames / 2
    ]
    glow = np.logaddexp(0, log_uniform(rng, 1, 8) * (as_floats(density) + outline))
    glow = np.tanh(rng.uniform(0.5, 4) * glow / glow.max())
    backdrop = _backdrop(footage, side, rng)
    if rng.random() < 0.6:
        return as_floats(glow + backdrop * log_uniform(rng, 0.005, 0.3))
    return as_floats(backdrop + glow * rng.uniform(0.3, 1) * (rng.random() - backdrop))


def _still(footage: Footage, shot: Shot, rng: Rng) -> Floats:
    frames, side = shot.frames, shot.side
    return as_floats(np.broadcast_to(_backdrop(footage, side, rng), (frames, side, side)))


def _high_range(footage: Footage, shot: Shot, rng: Rng) -> Floats:
    frames, side = shot.frames, shot.side
    lighting = np.exp(rng.uniform(0, 1.5) * clouds((side, side), log_uniform(rng, 15, 60), rng))
    return as_floats((footage(frames) + 1e-3) ** rng.uniform(1.5, 5) * lighting)


_KINDS = {
    _particles: 28,
    _flashes: 16,
    _cells: 13,
    _silhouettes: 13,
    _vibration: 22,
    _flames: 7,
    _still: 6,
    _high_range: 5,
}
