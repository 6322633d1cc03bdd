"""A quick look at where the mask lies in one snapshot, which is cheap enough to take for every one.

A measurement's fine detail is its local mean times the relative detail of sum(M). Each of a few tiles finds the shift
at which the two correlate best. That only shows where to look closer: `stretches` decides whether the mask has moved.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from scitool.calibration.mask_fit import local_mean, relative_detail
from scitool.calibration.sample import TILE, tile_grid
from scitool.calibration.self_calibration import MIN_SIDE
from scitool.camera.capture import Camera
from scitool.core.arrays import Array, Floats, as_floats

_TILES_PER_SIDE = 3
_FOUND, _MOVED, _MISSED = 7, 4, 12  # In standard errors.
_LEAST_MOVE = 0.12  # Pixels.
_LEAST_DETAIL = 0.01  # Of sum(M). A mask with less leaves no trace in a still scene.


@dataclass(frozen=True)
class Sighting:
    """A sighting says where each tile of one snapshot found the mask, and how surely."""

    places: Array  # (tiles, 2), in pixels down and right.
    place_errors: Array  # (tiles, 2)
    contrasts: Array  # (tiles,), the share of the mask's contrast that shows at that place.
    contrast_errors: Array  # (tiles,)
    brightness: float  # The mean size of the measurement.

    @property
    def found(self) -> Array:
        """Return which tiles show the mask clearly."""
        return self.contrasts > _FOUND * self.contrast_errors

    def differs_from(self, other: "Sighting") -> bool:
        """Tell whether most tiles show the mask at another place, or one snapshot clearly lacks the other's mask."""
        if not (both := self.found & other.found).any():
            return self._lacks_mask_of(other) or other._lacks_mask_of(self)
        moves, errors = (self.places - other.places)[both], np.hypot(self.place_errors, other.place_errors)[both]
        # A turn moves the tiles in different directions. A shift moves all alike, so together they show a smaller one.
        is_turned = (np.abs(moves) > np.maximum(_LEAST_MOVE, _MOVED * errors)).any(1).mean() >= 0.5
        least_shift = np.maximum(_LEAST_MOVE, _MOVED * np.median(errors, 0) / len(errors) ** 0.5)
        return bool(is_turned or (np.abs(np.median(moves, 0)) > least_shift).any())

    def _lacks_mask_of(self, other: "Sighting") -> bool:
        would_show = other.found & (other.contrasts > _MISSED * self.contrast_errors)
        return bool(would_show.any() and not self.found.any())

    def completed_by(self, later: "Sighting") -> "Sighting":
        """Return this sighting with the tiles that a later one shows far better, as when a dark corner lights up."""
        is_better = np.where(self.found, later.found, True) & (later.contrast_errors < self.contrast_errors / 2)
        is_better |= later.found & ~self.found
        return replace(
            self,
            places=np.where(is_better[:, None], later.places, self.places),
            place_errors=np.where(is_better[:, None], later.place_errors, self.place_errors),
            contrasts=np.where(is_better, later.contrasts, self.contrasts),
            contrast_errors=np.where(is_better, later.contrast_errors, self.contrast_errors),
        )


class MaskTracker:
    """A tracker takes sightings of one camera's mask, as it was calibrated."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._rows, self._columns = tile_grid(camera.masks.size, _TILES_PER_SIDE)
        self._dark = self._cut(camera.dark) if isinstance(camera.dark, np.ndarray) else camera.dark
        self._flat = 1.0 if camera.flat is None else self._cut(camera.flat)
        self._fixed = self._expected(0) if camera.masks.is_fixed else None

    def sight(self, raw: Floats, snapshot: int) -> Sighting:
        """Look for the mask in the raw image of the snapshot with this number."""
        meas = as_floats((self._cut(raw) - self._dark) / self._flat)
        brightness = float(np.abs(meas).mean(dtype=float))
        spectra, energies = self._fixed or self._expected(snapshot)
        count = len(spectra)
        if not brightness or min(raw.shape) < MIN_SIDE:
            return Sighting(
                np.zeros((count, 2)), np.ones((count, 2)), np.zeros(count), np.full(count, np.inf), brightness
            )
        meas = meas / np.float32(brightness)
        mean = local_mean(meas, self._camera)
        detail = meas - mean
        weights = mean / (cv2.blur(detail**2, (9, 9)) + 1e-3)  # Edges and motion count less.
        products = zip(map(cv2.dft, _tiles(detail * weights)), spectra, strict=True)
        scores = np.array([cv2.idft(cv2.mulSpectrums(*each, 0, conjB=True), flags=cv2.DFT_SCALE) for each in products])
        units = _tiles(mean * weights).sum((1, 2)) * energies
        can_tell = (units > 1e-6) & (energies > _LEAST_DETAIL**2)
        places, place_errors, heights, errors = _peaks(scores)
        units = np.where(can_tell, units, 1)
        return Sighting(places, place_errors, heights / units, np.where(can_tell, errors / units, np.inf), brightness)

    def _cut(self, images: Floats) -> Floats:
        return as_floats(images.take(self._rows, -2).take(self._columns, -1))

    def _expected(self, snapshot: int) -> tuple[list[Array], Array]:
        """Return the spectrum and the mean square of each tile's expected detail."""
        tiles = _tiles(relative_detail(self._cut(self._camera.masks.of(snapshot)).sum(0), self._camera))
        return [cv2.dft(each) for each in tiles], np.square(tiles).mean((1, 2))


def _tiles(image: Array) -> Floats:
    """Cut an image into equal tiles, (tiles, H, W)."""
    down, across = (max(side // TILE, 1) for side in image.shape)
    height, width = image.shape[0] // down, image.shape[1] // across
    blocks = image[: down * height, : across * width].reshape(down, height, across, width)
    return as_floats(blocks.swapaxes(1, 2).reshape(-1, height, width))


def _peaks(scores: Array) -> tuple[Array, Array, Array, Array]:
    """Return the place of each circular correlation's peak, that place's errors, and the peak's height and error."""
    tiles, size = np.arange(len(scores)), np.array(scores.shape[1:])
    at = np.stack(np.unravel_index(scores.reshape(len(scores), -1).argmax(1), scores.shape[1:]), 1)
    heights = scores[tiles, *at.T]
    before, after = (
        np.stack([scores[tiles, *((at + sign * step) % size).T] for step in np.eye(2, dtype=int)], 1)
        for sign in (-1, 1)
    )
    # This is exact for sharp features, which share their light between two pixels.
    rise = heights[:, None] + np.maximum(before, after) - 2 * np.minimum(before, after) + 1e-9
    places = (at + size // 2) % size - size // 2 + (after - before) / rise
    some = scores[:, :-2:3, :-2:3]
    step_errors = np.stack([_spread(scores[:, 2::3, :-2:3] - some), _spread(scores[:, :-2:3, 2::3] - some)], 1)
    return places, step_errors / rise, heights, _spread(some) + 1e-9


def _spread(values: Array) -> Array:
    """Return each tile's standard deviation about zero, which a few large values do not change."""
    return 1.4826 * np.median(np.abs(values).reshape(len(values), -1), 1)
