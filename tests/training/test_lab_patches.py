import numpy as np
import pytest

from scitool.training.video.lab_patches import coloured, draw_lab_patch


@pytest.mark.parametrize(("frames", "side"), [(1, 16), (8, 40), (30, 16)])
def test_any_patch_is_light(frames, side):
    rng = np.random.default_rng(0)
    for _ in range(100):
        patch = draw_lab_patch(lambda count: rng.random((count, side, side), np.float32), frames, side, rng)
        in_colour = coloured(patch, rng)
        assert in_colour.shape == (*patch.shape, 3) == (frames, side, side, 3)
        assert 0 <= in_colour.min() <= in_colour.max() < np.inf
