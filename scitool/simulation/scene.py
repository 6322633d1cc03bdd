"""The built-in scene: a turning wheel and a bouncing ball before a drifting landscape. Any frame is drawn on demand."""

import cv2
import numpy as np

from scitool.camera.bayer import to_gray
from scitool.camera.stack import Stack
from scitool.core.arrays import Array, Floats, as_floats
from scitool.simulation.drawing import clouds

_DRIFT = 24  # Pixels at a size of 256, as are all lengths here.


def generated_scene(count: int, size: tuple[int, int], colour: bool, seed: int) -> Stack:
    """Return `count` frames of the built-in scene, in 0..255."""
    unit = max(min(size), 128) / 256
    rng = np.random.default_rng([seed, 1])
    margin = int(_DRIFT * unit) + 2
    landscape = _landscape((size[0], size[1] + 2 * margin), unit, rng)
    wheel, ball = _wheel(round(0.21 * min(size)) + 2, rng), _ball(round(0.09 * min(size)) + 2)
    if not colour:
        landscape = to_gray(landscape)[..., None]
        wheel, ball = (as_floats(np.dstack([to_gray(each[..., :3]), each[..., 3]])) for each in (wheel, ball))

    def draw(time: int) -> Array:
        slide = np.array([[1, 0, -margin + _DRIFT * unit * np.sin(time / 90)], [0, 1, 0]])
        frame = cv2.warpAffine(landscape, slide, size[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        frame = frame.reshape(*size, -1)
        _place(frame, wheel, (0.3 * size[1], 0.56 * size[0]), 1.5 * time)
        across, up = 0.74 + 0.12 * np.sin(time / 24), 0.8 - 0.5 * abs(np.cos(time / 48 + 0.5))
        _place(frame, ball, (across * size[1], up * size[0]), -3.0 * time)
        return (frame if colour else frame[..., 0]).clip(0, 1) * 255

    shape = (count, *size, 3) if colour else (count, *size)
    return Stack(
        "the generated scene", shape, lambda start, stop: np.stack([draw(time) for time in range(start, stop)])
    )


def _landscape(size: tuple[int, int], unit: float, rng: np.random.Generator) -> Floats:
    height = np.linspace(0, 1, size[0], dtype=np.float32)[:, None]
    sky = np.array([0.3, 0.5, 0.85]) + height[..., None] * np.array([0.7, 0.55, 0.05])
    picture = sky + 0.12 * (clouds(size, 40 * unit, rng) + 0.4 * clouds(size, 13 * unit, rng)).clip(0)[..., None]
    for level, tint in ((0.42, (0.42, 0.47, 0.58)), (0.6, (0.25, 0.45, 0.25)), (0.8, (0.36, 0.27, 0.14))):
        ridge = level + sum(grain / 1200 * clouds((1, size[1]), grain * unit, rng) for grain in (60, 20, 7))
        cover = ((height - ridge) * size[0] / 1.5 + 0.5).clip(0, 1)[..., None]
        texture = 1 + 0.12 * clouds(size, 14 * unit, rng) + 0.09 * clouds(size, 4 * unit, rng)
        picture += cover * (np.array(tint) * texture[..., None] - picture)
    return as_floats(picture)


def _polar(radius: int) -> tuple[Array, Array, Array]:
    """Return each pixel's distance in radii and its angle, and how much of it the disc covers."""
    y, x = np.mgrid[-radius - 2 : radius + 3, -radius - 2 : radius + 3]
    distance = np.hypot(x, y)
    return distance / radius, np.arctan2(y, x), (radius - distance + 0.5).clip(0, 1)


def _wheel(radius: int, rng: np.random.Generator) -> Floats:
    distance, angle, cover = _polar(radius)
    tints = np.array([(0.9, 0.2, 0.15), (0.95, 0.95, 0.9), (0.15, 0.25, 0.7), (0.95, 0.8, 0.2)])
    face = tints[np.floor(angle / (np.pi / 4)).astype(int) % 4]
    face[(distance > 0.88) | (distance < 0.14)] = 0.1
    face *= 1 + 0.03 * clouds(cover.shape, 4, rng)[..., None]
    return as_floats(np.dstack([cv2.GaussianBlur(face, (0, 0), 0.7), cover]))


def _ball(radius: int) -> Floats:
    distance, angle, cover = _polar(radius)
    stripe = np.exp(-((distance * np.sin(angle) / 0.16) ** 4))[..., None]
    face = np.array([1.0, 0.6, 0.15]) * (1 - 0.3 * distance[..., None] ** 2) * (1 - 0.8 * stripe)
    return as_floats(np.dstack([face, cover]))


def _place(frame: Array, sprite: Floats, centre: tuple[float, float], degrees: float) -> None:
    """Draw a turned sprite onto the frame. The sprite's last channel is its opacity."""
    middle = (len(sprite) - 1) / 2
    left, top = (max(int(each - middle), 0) for each in centre)
    window = frame[top : top + len(sprite), left : left + len(sprite)]
    turn = cv2.getRotationMatrix2D((middle, middle), degrees, 1)
    turn[:, 2] = turn[:, 2] + np.subtract(centre, (left + middle, top + middle))
    layer = cv2.warpAffine(sprite, turn, window.shape[1::-1])
    window += layer[..., -1:] * (layer[..., :-1] - window)
