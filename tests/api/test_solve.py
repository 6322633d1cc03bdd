import numpy as np
import pytest
from scenes import capture

import scitool


def test_solve_gives_the_frames_of_reconstruct_and_what_was_found():
    meas, mask, _ = capture(snapshots=2, noise=4)
    result = scitool.solve(meas, np.roll(mask, 2, axis=2), "GAP_TV", align=True)
    np.testing.assert_array_equal(
        result.frames, scitool.reconstruct(meas, np.roll(mask, 2, axis=2), "gap-tv", align=True)
    )
    assert (result.method, result.shift) == ("gap-tv", (0, -2))
    assert 200 < result.peak < 300
    assert 2 < result.noise < 12


def test_the_residual_is_that_of_the_frames():
    meas, mask, _ = capture(snapshots=2)
    result = scitool.solve(meas, mask, "gap-tv", peak=255, noise=30)
    residual = np.linalg.norm(scitool.simulate(result.frames, mask) - meas) / np.linalg.norm(meas)
    assert (result.peak, result.noise, result.relative_residual) == (255, 30, pytest.approx(residual, rel=1e-3))


@pytest.mark.parametrize("snapshots", [1, 3])
def test_progress_is_told_after_each_snapshot(snapshots):
    calls = []
    scitool.reconstruct(*capture(snapshots=snapshots)[:2], "gap-tv", progress=lambda *told: calls.append(told))
    assert calls == [(done + 1, snapshots) for done in range(snapshots)]
