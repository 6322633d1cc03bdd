import numpy as np
import pytest
from scipy import ndimage

import scitool
from scitool.api import arguments
from scitool.calibration.constant_sum import Changes
from scitool.camera.masks import seeded_mask
from scitool.simulation.lab_scenes import named_scene

SIZE, TIMES = (88, 104), np.arange(64)
LABELS = np.pad(np.ones((72, 88), int), 8)
MASK = seeded_mask("constant", (8, *SIZE), 2)
GRAIN = ndimage.gaussian_filter(np.random.default_rng(4).normal(size=SIZE), 1.7, mode="wrap")
STILL = (0.5 + 0.15 * GRAIN / GRAIN.std()).clip(0.02)
SHAKE = 0.35 * np.sin(0.83 * TIMES)
SHAKING = np.array([ndimage.shift(STILL, (each, 0), mode="grid-wrap") for each in SHAKE])
BLINKING = STILL * (1 + 0.25 * np.sin(1.1 * TIMES)[:, None, None] * np.pad(np.ones((26, 26)), ((12, 50), (60, 18))))


def film(frames, mask=MASK, bayer=None):
    light = scitool.simulate(frames[..., None] * (0.7, 1, 0.5) if bayer else frames, mask, bayer=bayer)
    return np.random.default_rng(0).poisson(1500 * light).astype(np.float32)


@pytest.mark.parametrize("shift", [(0, 0), (-1, 0), (2, 0.7), (0.3, 0)])
def test_a_faint_vibration_keeps_its_size_under_a_shifted_mask(shift):
    meas = film(SHAKING, ndimage.shift(MASK, (0, *shift), order=1, mode="grid-wrap"))
    found = scitool.trace_motion(meas, MASK, LABELS)[0][:, 0, 1]
    assert found @ SHAKE / (SHAKE @ SHAKE) == pytest.approx(1, abs=0.08)
    alignment = Changes(arguments.capture(meas, MASK, None)).alignment(scitool.check_mask(meas, MASK).shift)
    assert (alignment.rows, alignment.columns) == pytest.approx(shift, abs=0.12 * any(shift))


@pytest.mark.parametrize("bayer", [None, "GRBG"])
def test_a_small_blinking_part_shows_the_shift(bayer):
    assert scitool.check_mask(film(BLINKING, bayer=bayer), np.roll(MASK, (1, -3), (1, 2)), bayer=bayer).shift == (-1, 3)


def test_a_change_that_no_shift_explains_is_named():
    foreign = seeded_mask("constant", MASK.shape, 3)
    for verdict, given in {"fits": MASK, "flipped": MASK[:, ::-1], "foreign": foreign}.items():
        assert scitool.check_mask(film(BLINKING), given).verdict == verdict


def test_changes_between_exposures_alone_condemn_no_mask():
    rough = np.random.default_rng(1).uniform(0.1, 1, SIZE)
    for pictures in (
        [rough * each for each in (1, 0.2, 0.7, 1, 0.1, 0.9, 0.5, 1)],
        [np.roll(rough, each, 1) for each in range(8)],
        [np.roll(STILL, 3 * (each % 3), 1) for each in range(8)],
    ):
        assert scitool.check_mask(film(np.repeat(pictures, 8, 0)), MASK).advice == ""


def test_cite_does_not_vouch_for_a_mask_that_could_not_be_checked(cli):
    np.savez("c.npz", meas=film(np.repeat([STILL], 32, 0)), mask=MASK)
    cli("trace c.npz --region 8,8,16,16 -o t.csv")
    text = cli("cite t.csv").out
    assert "could not show whether the mask fitted" in text and "nothing to correct" not in text


@pytest.mark.parametrize(
    ("scene", "frames", "size", "bayer", "seed"),
    [(None, 8, (96, 128), None, 1), ("vibration", 16, (48, 32), "RGGB", 60)],
)
def test_a_clean_capture_is_left_alone(scene, frames, size, bayer, seed):
    mask = seeded_mask("hadamard", (frames, *size), seed)
    meas = scitool.simulate(named_scene(scene, 8 * frames, size, bool(bayer), seed).read(), mask, bayer=bayer)
    assert scitool.check_mask(meas, mask, bayer=bayer).advice == ""
    assert not Changes(arguments.capture(meas, mask, bayer)).alignment((0, 0)).describe()
