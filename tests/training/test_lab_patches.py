import numpy as np
import pytest

from scitool.training.video.lab_patches import coloured, draw_lab_patch
from scitool.training.video.motion import Shot
from scitool.training.video.rigs import draw_masks
from scitool.training.video.timing import draw_exposures


@pytest.mark.parametrize(("frames", "side"), [(1, 16), (8, 40), (30, 16)])
def test_any_patch_is_light(frames, side):
    rng = np.random.default_rng(0)
    for _ in range(100):
        patch = draw_lab_patch(lambda count: rng.random((count, side, side), np.float32), Shot(frames, side), rng)
        in_colour = coloured(patch, rng)
        assert in_colour.shape == (*patch.shape, 3) == (frames, side, side, 3)
        assert 0 <= in_colour.min() <= in_colour.max() < np.inf


def test_masks_of_constant_sum_are_among_those_drawn():
    rng = np.random.default_rng(0)
    sums = [draw_masks(2, 8, 16, False, rng).sum(0) for _ in range(200)]
    assert {each.shape for each in sums} == {(16, 32)}
    assert 20 < sum(np.ptp(each) == 0 for each in sums) < 60


def test_a_gap_that_the_network_is_told_of_is_the_true_one():
    rng, told = np.random.default_rng(0), 0
    for _ in range(200):
        truth, gaps = draw_exposures(lambda length: np.arange(1.0, length + 1), 3, 4, rng)
        times = truth / (truth[:, 1:2] - truth[:, :1])  # This undoes any step in the light.
        if any(gaps):
            told += 1
            np.testing.assert_allclose(times[1:, 0] - times[:-1, -1] - 1, gaps[1:], atol=1e-3)
    assert told > 5
