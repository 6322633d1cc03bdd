import numpy as np
import pytest
from scenes import capture, psnr, record
from scipy import ndimage

import scitool
from scitool.camera.masks import run_mask

SIZE = (128, 128)


@pytest.mark.parametrize(
    "options", [{}, {"kind": "shifted"}, {"kind": "gray", "noise": 30}, {"bayer": "GBRG"}, {"frames": 40}]
)
def test_verdicts(options):
    meas, mask, _ = capture(size=SIZE, **options)
    foreign = capture(size=SIZE, seed=1, **options)[1]
    wrong = {"fits": mask, "flipped": mask[:, ::-1], "transposed": mask.transpose(0, 2, 1), "foreign": foreign}
    for verdict, given in wrong.items():
        assert scitool.check_mask(meas, given, bayer=options.get("bayer")).verdict == verdict
    moved = scitool.check_mask(meas, np.roll(mask, (3, -2), (1, 2)), bayer=options.get("bayer"))
    assert (moved.verdict, moved.shift) == ("shifted", (-3, 2))


def test_it_is_quiet_when_it_cannot_tell():
    meas, mask, truth = capture(size=SIZE)
    balanced = np.concatenate([mask[:4], 1 - mask[:4]])
    buried = meas + np.random.default_rng(0).normal(0, 1e5, SIZE)
    for given in (
        (scitool.simulate(truth, balanced), balanced),
        (meas * 0, mask),
        (buried, mask),
        (meas[:9, :9], mask[:, 9:18, :9]),
    ):
        assert scitool.check_mask(*given).advice == ""


def test_unused_patterns_are_noticed():
    meas, mask, _ = capture(size=SIZE)
    extra = capture(12, SIZE, seed=1)[1]
    advice = scitool.check_mask(meas, np.concatenate([extra[:2], mask, extra[2:]])).advice
    assert "give mask[2:10] as the mask" in advice


@pytest.mark.parametrize(
    ("kind", "shift", "allowed"), [("binary", (5, -4), 0.3), ("shifted", (0, 0), 0.01), ("gray", (0.5, -1.5), 1)]
)
def test_align_restores_the_quality(cli, kind, shift, allowed):
    meas, mask, truth = capture(size=(160, 160), kind=kind)
    np.savez(
        "c.npz", meas=meas, mask=ndimage.shift(mask, (0, *shift), order=3 if kind == "gray" else 0, mode="grid-wrap")
    )
    assert ("--align" in cli("reconstruct c.npz --method gap-tv --no-align -o off.npy").err) == any(shift)
    assert "warning" not in cli("reconstruct c.npz --method gap-tv --align -o out.npy").err
    found = record("out.npy")["alignment"]
    assert (-found["rows"], -found["columns"]) == pytest.approx(shift, abs=0.07)
    inner = np.s_[:, 12:-12, 12:-12]
    assert (
        psnr(np.load("out.npy")[inner], truth[inner])
        > psnr(scitool.reconstruct(meas, mask, "gap-tv")[inner], truth[inner]) - allowed
    )


def test_align_leaves_a_foreign_mask_alone():
    meas, foreign = capture(size=SIZE)[0], capture(size=SIZE, seed=1)[1]
    with pytest.warns(scitool.ScitoolWarning, match="not aligned|foreign|poorly") as said:
        aligned = scitool.reconstruct(meas, foreign, "gap-tv", align=True)
    assert any("not aligned" in str(each.message) for each in said)
    with pytest.warns(scitool.ScitoolWarning):
        np.testing.assert_array_equal(aligned, scitool.reconstruct(meas, foreign, "gap-tv", align=False))


def test_motion_shows_whether_a_mask_of_constant_sum_fits():
    truth = capture(size=SIZE, snapshots=3)[2][::3]
    mask, foreign = (run_mask(truth.shape, np.random.default_rng(seed), 2) for seed in (0, 1))
    meas, moved = scitool.simulate(truth, mask, noise=2), np.roll(mask, (3, -2), (1, 2))
    for verdict, given in {"fits": mask, "flipped": mask[:, ::-1], "shifted": moved, "unknown": foreign}.items():
        assert scitool.check_mask(meas, given).verdict == verdict
    assert scitool.solve(meas, moved, "gap-tv").shift == (-3, 2)
