"""Patches of moving scenery, cut or composed from clips.

Ordinary video moves far more per frame than a high-speed capture does, so many patches are slowed or synthetic.
Clips are uint8, (T, H, W) or (T, H, W, 3). Patches are float32 in 0..1, square, with the clip's colour axis.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from scitool.core.arrays import Array, Floats, as_floats
from scitool.simulation.drawing import Rng, disc, log_uniform, warp


class Shot(NamedTuple):
    """The size of a patch, and how fast things move in it."""

    frames: int
    side: int
    pace: float = 1.0  # Speeds are multiplied by this.

    @classmethod
    def of(cls, frames: int, side: int, per_snapshot: int) -> "Shot":
        """Return a shot that is slower for a camera with many frames in each snapshot, as real ones are."""
        return cls(frames, side, min(1, 10 / per_snapshot))


def draw_patch(clips: Sequence[Array], shot: Shot, rng: Rng) -> Floats:
    """Return everyday scenery: as filmed, slowed along its optical flow, or composed from moving cut-outs."""
    side = shot.side
    filmed = 0.6 * shot.pace
    make = (_as_filmed, _slowed, _layered)[rng.choice(3, p=(filmed, 0.4 * (1 - filmed), 0.6 * (1 - filmed)))]
    if make is _as_filmed:
        return _augment(make(clips, shot, rng), rng)
    # Drawn larger and shrunk, moving detail aliases as it does on a sensor.
    large = make(clips, shot._replace(side=round(side * rng.choice((1, 1.3, 1.6)))), rng)
    patch = as_floats([cv2.resize(frame, (side, side), interpolation=cv2.INTER_AREA) for frame in large])
    if rng.random() < 0.4:  # Real footage has grain that does not move with the scene.
        patch += rng.standard_normal(patch.shape, np.float32) * log_uniform(rng, 0.001, 0.006)
    return _augment(patch, rng)


def moving_silhouette(shot: Shot, rng: Rng) -> Floats:
    """Return how much of each pixel a moving shape covers."""
    frames, side, pace = shot
    canvas = side + 32
    path = _path(frames, side, canvas, log_uniform(rng, 0.1, 6.0) * pace, rng)
    if rng.random() < 0.35:
        shape = disc((canvas, canvas), rng.uniform(16, side + 16, 2), log_uniform(rng, 3, side), log_uniform(rng, 1, 4))
    else:
        shape = _silhouette(canvas, rng)
    return _move(shape, path, side).clip(0, 1)


def filmed_patch(clips: Sequence[Array], shot: Shot, rng: Rng) -> Floats:
    """Return a patch that is only scaled, cropped and mirrored, as in the STFormer paper."""
    return as_floats(_cut(clips, shot.frames, shot.side, rng).clip(0, 1)[:, :, :: rng.choice((1, -1))])


def _cut(clips: Sequence[Array], frames: int, side: int, rng: Rng) -> Floats:
    """Return consecutive frames of a random clip at a random zoom. A short clip plays back and forth."""
    clip = clips[int(rng.integers(len(clips)))]
    length, height, width = clip.shape[:3]
    span = min(round(side * log_uniform(rng, 0.65, 3.2)), height, width)
    top, left = rng.integers(height - span + 1), rng.integers(width - span + 1)
    phases = (rng.integers(max(length - frames, 0) + 1) + np.arange(frames)) % (2 * length - 2)
    crops = as_floats(clip[np.minimum(phases, 2 * length - 2 - phases), top : top + span, left : left + span])
    interpolation = cv2.INTER_AREA if span > side else cv2.INTER_CUBIC
    return as_floats([cv2.resize(crop, (side, side), interpolation=interpolation) for crop in crops]) / np.float32(255)


def _as_filmed(clips: Sequence[Array], shot: Shot, rng: Rng) -> Floats:
    """Return the calmer of two cuts."""
    cuts = [_cut(clips, shot.frames, shot.side, rng) for _ in range(2)]
    return min(cuts, key=lambda cut: float(np.abs(cut[1:] - cut[:-1]).mean() / (cut.std() + 0.01)))


def _slowed(clips: Sequence[Array], shot: Shot, rng: Rng) -> Floats:
    """Carry one frame along its optical flow, which gives real motion at a fraction of its speed."""
    (frames, side, pace), margin = shot, 8
    pair = _cut(clips, 2, side + 2 * margin, rng)
    first, second = ((frame if frame.ndim == 2 else frame[..., 1]).clip(0, 1) * 255 for frame in pair)
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    estimator.setFinestScale(1)
    flow = estimator.calc(first.astype(np.uint8), second.astype(np.uint8), np.zeros((*first.shape, 2), np.float32))
    if rng.random() < 0.5:
        flow = flow - np.median(flow[::4, ::4], axis=(0, 1))  # As if from a tripod.
    flow = as_floats(flow[margin:-margin, margin:-margin])
    fastest = max(float(np.abs(flow).max()), 1e-3)
    flow *= min(log_uniform(rng, 0.3, 4.0) * min(pace, 16 / frames) / fastest, 2.0)
    rows, columns = as_floats(np.mgrid[:side, :side] + margin)
    times = as_floats(np.arange(frames) - rng.uniform(0.2, 0.8) * (frames - 1))
    shifts = (flow * time + shake for time, shake in zip(times, _draw_shake(frames, rng), strict=True))
    return as_floats([warp(pair[0], rows - each[..., 1], columns - each[..., 0]) for each in shifts])


def _draw_shake(frames: int, rng: Rng) -> Floats:
    """Return a small shift for each frame, or often none. Without it, a network learns that all motion is steady."""
    return as_floats(rng.normal(0, log_uniform(rng, 0.02, 0.25), (frames, 2)) * (rng.random() < 0.35))


def _layered(clips: Sequence[Array], shot: Shot, rng: Rng) -> Floats:
    """Cut-outs of still frames that move over a background."""
    frames, side, slowing = shot
    canvas = side + 48
    speed = 0.0 if rng.random() < 0.35 else log_uniform(rng, 0.05, 2.0) * slowing
    patch = _move(_cut(clips, 1, canvas, rng)[0], _path(frames, side, canvas, speed, rng), side)
    for _ in range(rng.choice(4, p=(0.2, 0.4, 0.25, 0.15))):
        path = _path(frames, side, canvas, log_uniform(rng, 0.2, 4.0) * slowing, rng)
        layer = _move(_cut(clips, 1, canvas, rng)[0], path, side)
        cover = _move(_silhouette(canvas, rng), path, side).clip(0, 1)
        patch += (layer - patch) * (cover if patch.ndim == 3 else cover[..., None])
    return patch


def _path(frames: int, side: int, canvas: int, speed: float, rng: Rng) -> list[Array]:
    """Return, for each frame, the affine map from the patch to the canvas."""
    heading = rng.uniform(0, 2 * np.pi) if rng.random() < 0.7 else rng.integers(4) * np.pi / 2 + rng.normal(0, 0.1)
    velocity = speed * np.array([np.cos(heading), np.sin(heading)])
    acceleration = rng.normal(0, 0.25, 2) * speed / frames
    turn, zoom = rng.normal(0, 0.005, 2) * speed
    origin = canvas / 2 + rng.random(2)
    maps = []
    for time, shake in zip(np.arange(frames) - (frames - 1) / 2, _draw_shake(frames, rng), strict=True):
        cosine, sine = np.exp(zoom * time) * np.cos(turn * time), np.exp(zoom * time) * np.sin(turn * time)
        linear = np.array([[cosine, -sine], [sine, cosine]])
        offset = origin + shake + velocity * time + acceleration * time**2 / 2 - linear.sum(1) * side / 2
        maps.append(np.column_stack([linear, offset]))
    return maps


def _move(image: Array, path: list[Array], side: int) -> Floats:
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return as_floats(
        [cv2.warpAffine(image, step, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT) for step in path]
    )


def _silhouette(canvas: int, rng: Rng) -> Floats:
    """Return a polygon or a few blobs, with soft edges."""
    if rng.random() < 0.5:
        corners = rng.uniform(0.2, 0.8, 2) * canvas + rng.normal(0, canvas * rng.uniform(0.08, 0.3), (6, 2))
        shape: Array = np.zeros((canvas, canvas), np.uint8)
        cv2.fillConvexPoly(shape, cv2.convexHull(corners.astype(np.int32)), (255,), cv2.LINE_AA)
        shape = shape / 255
    else:
        cells = rng.integers(3, 9)
        field = cv2.resize(rng.normal(size=(cells, cells)), (canvas, canvas), interpolation=cv2.INTER_CUBIC)
        shape = np.clip((field - rng.uniform(0, 0.9)) * canvas / cells, 0, 1)
    return as_floats(cv2.GaussianBlur(as_floats(shape), (0, 0), log_uniform(rng, 0.3, 1.2)))


def _augment(patch: Floats, rng: Rng) -> Floats:
    """Mirror in time and space, and vary the tone curve, exposure and white balance."""
    patch = np.flip(patch, tuple(axis for axis in range(3) if rng.random() < 0.5)).clip(0, 1)
    if rng.random() < 0.5:
        patch = patch.swapaxes(1, 2)
    if rng.random() < 0.15:
        patch = 1 - patch
    if rng.random() < 0.3:
        patch = patch ** np.float32(rng.uniform(0.7, 2.0))
    if patch.ndim == 4 and rng.random() < 0.3:
        patch = as_floats(patch[..., rng.permutation(3)] * rng.uniform(0.6, 1.0, 3))
    return as_floats(patch * rng.uniform(0.6, 1.3))
