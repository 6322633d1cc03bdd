"""Checking every snapshot's frames against their measurement, for methods that could diverge.

A small residual proves little, since a projection makes any frames fit. So the frames are also put through a second
mask, the real one moved by a few pixels. A true scene looks as rough through that as it did through the real one.
Frames that have diverged hide their wildness from the real mask alone. A fault of only a few pixels is too small
for that test, so the frames are searched for ringing too.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from scitool.camera import bayer
from scitool.camera.forward import expose, still_image
from scitool.core.arrays import Array, Floats, as_floats
from scitool.core.wording import option
from scitool.methods.gap_tv.method import GapTV
from scitool.methods.method import Method, MethodWarning, Snapshot, Solution
from scitool.methods.own_scale import own_scale

_MOVE = 5, 7  # Rows and columns: past a blurred mask's features, and along neither axis of a translation stage.
_BLOCK = 16
_MAX_SWING, _MAX_NOISE_SWING = 0.3, 3  # As a share of the scene's range, and in deviations of the noise.
# Each is a ratio of squares.
_MAX_RESIDUAL, _MAX_ROUGHNESS, _MAX_LOCAL_ROUGHNESS = 2, 3, 12
# Errors this small, as a share of the scene's range, are no divergence.
_HARMLESS, _HARMLESS_LOCALLY = 0.02, 0.1


def _explain_fallback(method: str, snapshots: str) -> str:
    return (
        f"{method} diverged on {snapshots}, which GAP-TV solved instead. "
        "Check that the mask is this capture's, and that the dark frame is subtracted."
    )


def _explain_implausible(method: str, snapshots: str) -> str:
    return (
        f"{method} seems to have diverged on {snapshots}: those frames contradict the measurement, or vary far more "
        f"than it does. They are kept. Check {option('peak')}, and compare them with {option('method', 'gap-tv')}."
    )


SOLVED_BY_GAP_TV = MethodWarning("solved_by_gap_tv", _explain_fallback)
IMPLAUSIBLE = MethodWarning("implausible_snapshots", _explain_implausible)
DIVERGENCE_WARNINGS = SOLVED_BY_GAP_TV, IMPLAUSIBLE


@dataclass(frozen=True)
class Guarded:
    """A method whose implausible frames are marked and, with `falls_back`, replaced by GAP-TV's."""

    method: Method
    falls_back: bool

    @property
    def device(self) -> str | None:
        """The device of the method inside."""
        return self.method.device

    def solve_all(self, snapshots: Iterable[Snapshot]) -> Iterator[Solution]:
        """Yield each snapshot's solution in turn, once it has been checked."""
        waiting: deque[Snapshot] = deque()

        def noted(snapshot: Snapshot) -> Snapshot:
            waiting.append(snapshot)
            return snapshot

        for solution in self.method.solve_all(map(noted, snapshots)):
            snapshot = waiting.popleft()
            if implausibility(solution.frames, snapshot) <= 1:
                yield solution
            elif self.falls_back:
                scale = own_scale(snapshot)
                frames = GapTV.suited_to(snapshot.mask).solve(scale.applied_to(snapshot))
                unknown = None if solution.uncertainty is None else np.full_like(frames, scale.span)
                yield Solution(scale.undone(frames), SOLVED_BY_GAP_TV, unknown)
            else:
                yield replace(solution, warning=IMPLAUSIBLE)


def implausibility(frames: Floats, snapshot: Snapshot) -> float:
    """Return a ratio that is above 1, or NaN, if the frames cannot be the scene's."""
    scale = own_scale(snapshot)
    extent = max(scale.span, 0.1 * abs(scale.black))
    with np.errstate(all="ignore"):
        if not (order := snapshot.bayer):
            return _of_plane(frames, snapshot, scale.black, extent)
        planes = zip(bayer.split(bayer.to_mosaic(frames, order), order), snapshot.colour_planes(), strict=True)
        worst = np.max([_of_plane(as_floats(plane), part, scale.black, extent) for plane, part in planes])
        return float(worst) if np.isfinite(frames).all() else np.inf


def _of_plane(frames: Floats, snapshot: Snapshot, black: float, extent: float) -> float:
    meas, mask = snapshot.meas, snapshot.mask
    exposure = mask.sum(0)
    other_mask = np.roll(mask, _MOVE, (1, 2))
    # Only where the real mask saw the scene, and only what it could have seen of it.
    seen = cv2.blur(exposure, (3, 3)) > 0.4 * exposure.mean()
    measured = _roughness(meas, exposure)
    imagined = _roughness(expose(frames, other_mask), np.roll(exposure, _MOVE, (0, 1))) * seen
    residual = np.square(meas - expose(frames, mask)).mean()

    unit = extent**2 * max(float(np.mean(exposure)), 1.0)
    usual = measured.mean() + _HARMLESS**2 * unit
    nearby = cv2.dilate(_block_means(measured), np.ones((3, 3))) + _HARMLESS_LOCALLY**2 * unit / _MAX_LOCAL_ROUGHNESS
    ratios = (
        residual / (_MAX_RESIDUAL * (usual + snapshot.noise**2)),
        imagined.mean() / (_MAX_ROUGHNESS * usual),
        (_block_means(imagined) / (_MAX_LOCAL_ROUGHNESS * nearby)).max(),
        _ringing(frames, black, black + extent) / (_MAX_SWING * extent + _MAX_NOISE_SWING * snapshot.noise),
    )
    return float(np.max(ratios))


def _ringing(frames: Floats, black: float, white: float) -> float:
    """Return how far any neighbouring pixels swing both above white and below black.

    A flash, a particle or a shadow may leave the range of the time average too, but only one way.
    """
    square = np.ones((3, 3), np.uint8)
    swings = (np.minimum(cv2.dilate(each, square) - white, black - cv2.erode(each, square)) for each in frames)
    return float(max(each.max() for each in swings))


def _roughness(meas: Floats, exposure: Floats) -> Floats:
    """Return the square of what a smooth, still scene leaves unexplained."""
    return np.square(meas - exposure * still_image(meas, exposure))


def _block_means(image: Array) -> Array:
    size = max(image.shape[1] // _BLOCK, 1), max(image.shape[0] // _BLOCK, 1)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
