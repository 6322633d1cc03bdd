"""Fitting a depth map to distances that were measured in the scene."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scitool.core.arrays import Array, Floats, as_floats
from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.depth.borders import Box

_LEAST_SPAN = 1.25  # Of farthest over nearest. Under it, the map's own error would decide the offset.
_DISPARITY_REACH = 4  # An offset may take a disparity this many times lower than any known distance does.
_LEAST_METRES, _MOST_METRES = 1e-9, 1e9


class Distance(NamedTuple):
    """A distance is the known depth of the pixel in column `x` and row `y`."""

    x: int
    y: int
    metres: float

    def __str__(self) -> str:
        return f"{self.x},{self.y}={self.metres:g}"


def known_distances(given: Iterable[tuple[int, int, float]]) -> tuple[Distance, ...]:
    """Return (x, y, metres) triples as distances, of which each pixel may have one."""
    distances = tuple(dict.fromkeys(Distance(*each) for each in given))
    for number, each in enumerate(distances):
        if not _LEAST_METRES <= each.metres <= _MOST_METRES:
            raise ScitoolError(f"{option('distance')} cannot be {each}. Give the distance in metres, above 0.")
        if each[:2] in (other[:2] for other in distances[:number]):
            raise ScitoolError(f"{option('distance')} gives the pixel {each.x},{each.y} two distances. Keep one.")
    return distances


def check_places(distances: Iterable[Distance], size: tuple[int, int], scene: Box | None, subject: str) -> None:
    """Refuse a distance whose pixel is outside the picture, or on a bar."""
    box = scene or Box(0, 0, size[1], size[0])
    for each in distances:
        if not (0 <= each.x - box.x < box.width and 0 <= each.y - box.y < box.height):
            raise ScitoolError(
                f"{option('distance')} {each} is outside {'the scene of ' if scene else ''}{subject}. Give a column X "
                f"from {box.x} to {box.x + box.width - 1}, and then a row Y from {box.y} to {box.y + box.height - 1}."
            )


@dataclass(frozen=True)
class Fit:
    """A fit turns a map into metres, as scale * value + offset. For a disparity model, that holds for 1 / depth."""

    scale: float
    offset: float | None  # None where only the scale was fitted.
    is_inverse: bool
    factors: tuple[float, float]  # The least and the most by which any value is multiplied.
    disagreement: float  # The largest share by which a scale alone misses a known distance.
    miss: float  # The same, for this fit.

    def applied(self, depth: Floats) -> Floats:
        """Return a map in metres."""
        values = 1 / depth if self.is_inverse else depth
        fitted = values * (self.scale + (self.offset or 0) / values).clip(*self.factors)
        return as_floats(1 / fitted if self.is_inverse else fitted)


def fit_distances(depth: Floats, distances: Sequence[Distance], is_inverse: bool) -> Fit:
    """Fit a scale, and an offset too if the distances tell it. Each distance counts by its relative error.

    A map of depth has no true offset, and carrying one past the known distances makes validation rooms worse. So no
    value is multiplied by more or less than they need. Disparity does have one, and is only kept from reaching zero.
    """
    power = -1 if is_inverse else 1
    values = np.array([depth[each.y, each.x] for each in distances], float) ** power
    known = np.array([each.metres for each in distances]) ** power

    def miss(fitted: Array) -> float:
        return float(np.abs((values * (fitted / values).clip(*factors) / known) ** power - 1).max())

    ratios = known / values
    scale, least = float(np.exp(np.log(ratios).mean())), float(ratios.min())
    factors = (least / _DISPARITY_REACH, np.inf) if is_inverse else (least, float(ratios.max()))
    disagreement = miss(scale * values)
    if min(values.max() / values.min(), known.max() / known.min()) >= _LEAST_SPAN:
        slope, offset = map(float, np.polyfit(values, known, 1, w=1 / known))
        if slope > 0:  # Otherwise, near and far would change places.
            return Fit(slope, offset, is_inverse, factors, disagreement, miss(slope * values + offset))
    return Fit(scale, None, is_inverse, factors, disagreement, disagreement)
