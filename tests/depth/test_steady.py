import numpy as np
from scenes import capture

from scitool.depth.steady import Steadier

SCENE = capture(1, (120, 200), bayer="RGGB")[2][0] / 255
SHAPE = np.linspace(0, 1, 160) * np.ones((120, 1))


def steadied(pictures, log_depths):
    steadier = Steadier()
    pairs = zip(pictures, log_depths, strict=True)
    return np.array([steadier.steady(depth, steadier.compare(np.float32(picture))) for picture, depth in pairs])


def test_a_still_scene_holds_and_what_moves_is_not_smeared():
    rng, pictures, truth = np.random.default_rng(0), [], []
    for time in range(12):
        picture, depth = SCENE[:, :160] + rng.normal(0, 0.04, (120, 160, 3)), SHAPE.copy()
        picture[40:60, 12 * time : 12 * time + 12], depth[40:60, 12 * time : 12 * time + 12] = 0, -1
        pictures.append(picture)
        truth.append(depth)
    errors = steadied(pictures, truth + rng.normal(0, 0.05, (12, 1, 1))) - truth
    assert np.abs(np.diff(np.median(errors, (1, 2)))).max() < 0.01
    assert np.ptp(errors, axis=(1, 2)).max() < 0.1


def test_a_pan_wavers_less_and_a_cut_starts_afresh():
    wavering = 0.1 * (-1.0) ** np.arange(9)[:, None, None] * np.ones((120, 160))
    pictures = [SCENE[:, 5 * time : 5 * time + 160] for time in range(8)] + [1 - SCENE[::-1, :160]]
    result = steadied(pictures, wavering)
    assert np.abs(result[4:8]).max() < 0.04
    np.testing.assert_array_equal(result[8], wavering[8])
