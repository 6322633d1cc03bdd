"""Sparing the network what is blank."""

import numpy as np
import pytest
from scenes import psnr

import scitool
from scitool.methods.learned.blank import solve_busy_parts
from scitool.methods.method import Snapshot

NOISE, MARK = 0.02, 9
ROWS, COLUMNS = np.mgrid[:128, :160]
MASK = (np.random.default_rng(0).random((8, 128, 160)) < 0.5).astype(np.float32)


def spot(row, column, sigma):
    return np.exp(-((ROWS - row) ** 2 + (COLUMNS - column) ** 2) / (2 * sigma**2))


def measured(truth):
    return ((truth * MASK).sum(0) + np.random.default_rng(1).normal(0, NOISE, ROWS.shape)).astype(np.float32)


def marked(truth):
    """Frames in which the solver's part is MARK."""
    return solve_busy_parts(lambda part: np.full_like(part.mask, MARK), Snapshot(measured(truth), MASK, NOISE), 4)


def test_a_blank_scene_is_its_smooth_level():
    truth = 0.5 + COLUMNS / 5000
    assert np.abs(marked(truth) - truth).max() < NOISE / 4


@pytest.mark.parametrize(("sigma", "height", "frames"), [(0.3, 0.2, slice(None)), (2, 0.15, 5), (12, 0.03, 0)])
def test_what_is_faint_or_brief_goes_to_the_solver(sigma, height, frames):
    truth = np.full(MASK.shape, 0.5)
    truth[frames] += height * spot(30, 120, sigma)
    found = marked(truth)
    assert (found[:, 27:34, 117:124] == MARK).all()
    assert np.abs(found[:, 100:, :40] - 0.5).max() < NOISE


def test_objects_far_apart_are_solved_apart():
    truth = np.full(MASK.shape, 0.1)
    truth[3] += spot(2, 3, 2) + spot(110, 140, 2)
    found = marked(truth)
    assert (found[:, [2, 110], [3, 140]] == MARK).all()
    assert np.abs(found[:, 40:80] - 0.1).max() < NOISE


def test_what_the_mask_hides_is_not_blank():
    mask = MASK * (ROWS >= 14)
    frames = scitool.reconstruct(700 * mask.sum(0), mask)
    np.testing.assert_allclose(frames, 700, rtol=0.05)


def test_a_slight_flicker_of_the_whole_picture_is_not_blank():
    truth = np.full(MASK.shape, 0.5)
    truth[2] += 0.003
    assert (marked(truth) == MARK).all()


def test_a_small_object_is_solved_as_well_as_in_the_whole_picture():
    truth = 255 * np.array([0.1 + 0.8 * spot(40, 30 + 2 * frame, 4) for frame in range(8)])
    meas = 255 * measured(truth / 255)
    found = scitool.solve(meas, MASK, uncertainty=True)
    assert psnr(found.frames, truth) > psnr(scitool.reconstruct(meas, MASK, effort="best"), truth) - 1
    blank = np.s_[:, 90:, 100:]
    error = np.sqrt(np.mean((found.frames - truth)[blank] ** 2))
    assert np.median(found.uncertainty[blank]) == pytest.approx(error, rel=0.5)
