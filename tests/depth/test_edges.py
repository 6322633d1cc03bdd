import cv2
import numpy as np

from scitool.depth.edges import follow_edges


def test_a_soft_mottled_map_takes_its_pictures_edge():
    truth = np.zeros((112, 140), np.float32)
    truth[30:80, 45:100] = 0.5
    mottle = cv2.resize(np.random.default_rng(0).normal(0, 0.04, (8, 10)).astype(np.float32), (140, 112))
    soft = cv2.GaussianBlur(truth, (0, 0), 6) + mottle
    sharp = follow_edges(soft, np.dstack([truth + 0.2] * 3))
    assert np.abs(sharp - truth).mean() < 0.8 * np.abs(soft - truth).mean()
    assert sharp[55, 47] - sharp[55, 42] > 1.5 * (soft[55, 47] - soft[55, 42])


def test_paint_on_a_flat_wall_makes_no_relief():
    for size in ((60, 70), (14, 14)):
        wall, paint = np.ones(size, np.float32), np.random.default_rng(0).random((*size, 3), np.float32)
        np.testing.assert_array_equal(follow_edges(wall, paint), wall)
