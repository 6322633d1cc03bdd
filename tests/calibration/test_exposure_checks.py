import numpy as np
import pytest
from scenes import capture, lab_capture

import scitool

RUN = "reconstruct c.npz --method gap-tv -o x.npy"


@pytest.mark.parametrize("level", [255, 600, 511])
@pytest.mark.parametrize("clipped", [0, 2, 19])  # The sample of a long capture misses snapshot 2.
def test_clipping_at_any_level_and_in_any_snapshot_is_named_once(cli, level, clipped):
    meas, mask, _ = capture(size=(24, 32), snapshots=20)
    meas = meas * (0.9 * level / meas.max())
    meas[clipped] = (3 * meas[clipped]).clip(0, level)
    np.savez("c.npz", meas=meas.round().astype(np.uint8 if level == 255 else np.uint16), mask=mask)
    said = cli(RUN).err
    assert said.count(f"pixels at {level}, and looks saturated") == 1
    assert (f"Give --white-level {level} " if clipped == 2 else "are left out") in said


def test_clipped_pixels_are_left_out_with_nothing_told():
    meas, mask, _ = capture(size=(64, 64))
    meas = meas.clip(0, 1023)
    with pytest.warns(scitool.ScitoolWarning, match="looks saturated"):
        frames = scitool.reconstruct(meas, mask, "gap-tv")
    np.testing.assert_allclose(frames, scitool.reconstruct(np.ma.masked_equal(meas, 1023), mask, "gap-tv"), atol=0.01)


@pytest.mark.parametrize("dark", [400, 3000])
def test_a_dark_frame_above_the_signal_is_named(cli, dark):
    meas, mask, _ = capture()
    np.savez("c.npz", meas=meas + 50, mask=mask)
    np.save("dark.npy", np.full(meas.shape, dark + 50))
    assert "the dark frame or black level is too high" in cli(f"{RUN} --dark dark.npy").err
    with pytest.warns(scitool.ScitoolWarning, match="too high"):
        scitool.reconstruct(meas - dark, mask, "gap-tv")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("frames", [2, 8])
def test_sound_captures_get_no_warning(frames):
    meas, mask, _ = capture(frames)
    sparse = lab_capture("particles", frames, size=meas.shape)[0]
    rng = np.random.default_rng(0)
    for values in (
        255 * mask.sum(0),
        meas - 128 * mask.sum(0),
        -meas,
        sparse - 10 * mask.sum(0) + rng.normal(0, 20, meas.shape),
        rng.poisson(meas / 2000),
    ):
        assert np.isfinite(scitool.reconstruct(values, mask, "gap-tv")).all()


def test_a_scene_below_zero_keeps_its_frames():
    meas, mask, _ = capture()
    np.testing.assert_allclose(
        scitool.reconstruct(-meas, mask, "gap-tv", noise=0),
        -scitool.reconstruct(meas, mask, "gap-tv", noise=0),
        atol=0.01,
    )
