"""Effort, precision and uncertainty."""

from pathlib import Path

import numpy as np
import pytest
from scenes import capture, psnr, record
from scipy.stats import spearmanr

import scitool
from scitool.io.journal import Journal
from scitool.simulation.drawing import clouds


@pytest.mark.parametrize("bayer", [None, "GBRG"])
def test_more_effort_gives_better_frames(bayer):
    meas, mask, truth = capture(size=(63, 70), bayer=bayer)
    results = [scitool.reconstruct(meas, mask, bayer=bayer, effort=each) for each in ("fast", "standard", "Best")]
    scores = [psnr(frames, truth) for frames in (scitool.reconstruct(meas, mask, "gap-tv", bayer=bayer), *results)]
    assert scores == sorted(set(scores))


def test_effort_and_precision_are_recorded_and_checked(cli):
    cli("simulate --size 32x32 --snapshots 1")
    run = "reconstruct raw.mat --mask mask.mat -o x.npy"
    assert "not an effort" in cli.refuses(f"{run} --effort most")
    assert "not a precision" in cli.refuses(f"{run} --precision int3")
    cli(f"{run} --effort fast --precision float32")
    assert record("x.npy")["settings"].items() >= {"effort": "fast", "precision": "float32"}.items()


@pytest.mark.parametrize("method", ["gap-tv", lambda meas, mask: mask * meas / (mask.sum(0) + 1e-6)])
def test_a_method_with_no_effort_to_choose_says_so(method):
    meas, mask, _ = capture(size=(16, 16))
    with pytest.warns(scitool.ScitoolWarning) as said:
        frames = scitool.reconstruct(meas, mask, method, effort="best")
        np.testing.assert_array_equal(frames, scitool.reconstruct(meas, mask, method))
    assert sum('effort="best" changes only the learned methods' in str(each.message) for each in said) == 1


def test_the_uncertainty_follows_the_error_and_leaves_the_frames_alone():
    meas, mask, truth = capture(size=(96, 96))
    result = scitool.solve(meas, mask, uncertainty=True)
    np.testing.assert_array_equal(result.frames, scitool.reconstruct(meas, mask))
    errors, told = (
        np.sqrt(np.square(each).reshape(8, 12, 8, 12, 8).mean((2, 4))).ravel()
        for each in (result.frames - truth, result.uncertainty)
    )
    assert spearmanr(errors, told).statistic > 0.7
    assert 0.5 < np.median(told / errors) < 3  # This scene is smoother than those it was calibrated on.
    scaled = scitool.solve(meas * 4, mask, uncertainty=True).uncertainty
    assert np.median(scaled / result.uncertainty) == pytest.approx(4, rel=0.01)


def test_other_methods_refuse_an_uncertainty():
    meas, mask, _ = capture(size=(16, 16))
    with pytest.raises(scitool.ScitoolError, match="Leave out uncertainty=True"):
        scitool.solve(meas, mask, "gap-tv", uncertainty=True)


@pytest.mark.parametrize(
    ("grain", "options"), [(0, {}), (12, {}), (0, {"bayer": "RGGB", "effort": "fast"})], ids=["shot", "grain", "bayer"]
)
def test_two_deviations_cover_what_they_claim_in_dim_light(grain, options):
    _, mask, truth = capture(size=(64, 64), bayer=options.get("bayer"), seed=2)
    rng = np.random.default_rng(0)
    truth = (truth + grain * clouds((64, 64), 1.5, rng) if grain else truth).clip(0)
    meas = rng.poisson(scitool.simulate(truth, mask, bayer=options.get("bayer")))
    result = scitool.solve(meas, mask, uncertainty=True, **options)
    assert 0.85 < np.mean(np.abs(result.frames - truth) < 2 * result.uncertainty) < 0.998


def test_the_uncertainty_file_survives_a_stop_between_the_two_journals(cli, monkeypatch):
    cli("simulate --size 24x24 --snapshots 3")
    run, append, calls = "reconstruct raw.mat --mask mask.mat -o x.h5 --uncertainty sd.tif", Journal.append, []

    def failing(self, *arguments):
        calls.append(self)
        if len(calls) == 4:
            raise OSError(28, "No space left on device")
        append(self, *arguments)

    monkeypatch.setattr(Journal, "append", failing)
    assert cli.run(run).code
    cli(f"{run} --resume")
    whole = scitool.solve(scitool.load("raw.mat", "measurement"), scitool.load("mask.mat", "mask"), uncertainty=True)
    np.testing.assert_array_equal(scitool.load("x.h5"), whole.frames)
    np.testing.assert_array_equal(scitool.load("sd.tif"), whole.uncertainty)
    assert record("sd.tif")["settings"]["uncertainty"] == "calibrated"
    assert "sd.tif" not in cli("eval").out
    assert not list(Path().glob(".*"))
