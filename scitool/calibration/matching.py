"""A first alignment, to the nearest pixel, from where each tile finds the mask."""

from dataclasses import replace

import cv2
import numpy as np

from scitool.calibration.alignment import Alignment
from scitool.calibration.mask_fit import local_mean, relative_detail
from scitool.calibration.sample import TILE, Sample
from scitool.core.arrays import Array, as_floats

_REACH, _REACH_PER_PIXEL = 7, 0.025  # Pixels, and more with the distance from the middle, for a turn and a scale.
_SURE = 6  # Standard errors.
_AGREEMENT = 1.0  # Pixels.


def match_tiles(sample: Sample, guess: Alignment) -> tuple[Alignment, float]:
    """Return the corrected guess, and how strongly the tiles that agree with it matched, which is 0 if none did."""
    views, first = sample.views(Alignment()), sample.numbers[0]
    views = views if sample.camera.masks.is_fixed else views[:1]
    light = guess.move(sample.patterns(first).sum(0)[None])[0]
    reach = int(_REACH + _REACH_PER_PIXEL * np.hypot(*sample.size) / 2)
    expected = np.pad(relative_detail(light, sample.camera), reach)
    meas = as_floats(np.mean([view.meas * view.kept for view in views], 0))
    mean = local_mean(meas, sample.camera)
    detail = (meas - mean) * np.sign(mean) * np.all([view.kept for view in views], 0)
    detail = as_floats(detail / np.sqrt(cv2.blur(detail**2, (9, 9)) + 1e-6 * np.square(meas).mean() + 1e-20))

    found = []
    for rows, columns in _tiles(detail.shape):
        tile, top, left = detail[rows, columns], sample.grid[0][rows.start], sample.grid[1][columns.start]
        around = expected[top : top + tile.shape[0] + 2 * reach, left : left + tile.shape[1] + 2 * reach]
        scores = cv2.matchTemplate(around, tile, cv2.TM_CCORR)
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        sureness = scores[row, column] / (1.4826 * np.median(np.abs(scores)) + 1e-20)
        if sureness > _SURE:
            middle = np.add((top, left), np.subtract(tile.shape, sample.size) / 2)
            shift = (
                reach - row - _peak_offset(scores[:, column], row),
                reach - column - _peak_offset(scores[row], column),
            )
            found.append((*middle, *shift, sureness))
    return _best_agreement(np.array(found), guess) if found else (guess, 0.0)


def _tiles(shape: tuple[int, ...]) -> list[tuple[slice, slice]]:
    rows, columns = ([slice(at, at + TILE) for at in range(0, max(side - TILE // 2, 1), TILE)] for side in shape)
    return [(down, across) for down in rows for across in columns]


def _peak_offset(scores: Array, at: np.intp) -> float:
    if not 0 < at < len(scores) - 1:
        return 0.0
    before, peak, after = scores[at - 1 : at + 2]
    return float((after - before) / (2 * (2 * peak - before - after) + 1e-20))


def _best_agreement(found: Array, guess: Alignment) -> tuple[Alignment, float]:
    """Return the alignment that most tiles agree on. Each pair proposes a turn and a scale, as one complex factor."""
    places, shifts, sureness = found[:, 0] + 1j * found[:, 1], found[:, 2] + 1j * found[:, 3], found[:, 4]
    gaps = places[:, None] - places
    factors = (shifts[:, None] - shifts) / np.where(gaps == 0, 1, gaps)
    predicted = shifts[:, None, None] + factors[..., None] * (places - places[:, None, None])
    agree = (np.abs(predicted - shifts) < _AGREEMENT).reshape(-1, len(places))
    chosen = agree[(agree @ sureness).argmax()]
    factor, shift = 0j, np.average(shifts[chosen], weights=sureness[chosen])
    if chosen.sum() > 2:
        factor, shift = np.polyfit(places[chosen], shifts[chosen], 1, w=sureness[chosen])
    moved = replace(
        guess,
        rows=guess.rows + shift.real,
        columns=guess.columns + shift.imag,
        growth=guess.growth + factor.real,
        turn=guess.turn + factor.imag,
    )
    return moved, float(sureness[chosen].sum())
