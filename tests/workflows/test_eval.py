import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from scenes import capture
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import scitool

GAP_TV = "reconstruct raw.mat --mask mask.mat --method gap-tv --no-preview"


def noisy(truth):
    return (truth + np.random.default_rng(0).normal(0, truth.max() / 12, truth.shape)).astype(np.float32)


@pytest.mark.parametrize(("bayer", "peak"), [(None, 1), (None, 4095), ("RGGB", 255)])
def test_scores_agree_with_scikit_image(bayer, peak):
    truth = capture(3, bayer=bayer)[2] / 255 * peak
    pairs = list(zip(truth, noisy(truth).clip(0, peak), strict=True))
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": -1 if bayer else None}
    scores = scitool.evaluate(noisy(truth), truth)
    assert scores["psnr"] == pytest.approx(
        np.mean([peak_signal_noise_ratio(*each, data_range=peak) for each in pairs]), abs=1e-3
    )
    assert scores["ssim"] == pytest.approx(
        np.mean([structural_similarity(*each, data_range=peak, **options) for each in pairs]), abs=2e-5
    )


def test_mismatches_are_named_and_not_scored(cli):
    truth = capture()[2]
    np.save("truth.npy", truth)
    for name, values in (("unit", truth / 255), ("narrow", truth[..., :60]), ("short", truth[:5])):
        np.save(name, values)
    assert "about 255 times" in cli.refuses("eval unit.npy --truth truth.npy")
    assert "shapes differ" in cli.refuses("eval narrow.npy --truth truth.npy")
    assert "shapes differ" in cli.refuses("eval short.npy --truth truth.npy")
    assert json.loads(cli("eval unit.npy --truth truth.npy --scale 255 --json").out)["mean"]["ssim"] > 0.9999


def test_partial_truth_scores_what_it_covers(cli):
    cli("simulate --size 40x32")
    cli(GAP_TV)
    whole = json.loads(cli("eval --json").out)["results"][0]["per_frame"]
    np.save("first.npy", scitool.load("truth.mat")[:8])
    partial = cli("eval raw.gap-tv.tif --truth first.npy --json")
    assert "only the first 8 of the 32" in partial.err
    assert json.loads(partial.out)["results"][0]["per_frame"] == whole[:8]


def test_a_range_and_a_region_are_lined_up_with_the_truth(cli):
    cli("simulate --size 96x80 --bayer RGGB")
    cli(f"{GAP_TV} --snapshots 2:3 --roi 11,20,60,50")
    expected = scitool.evaluate(
        scitool.load("raw.gap-tv.tif"), scitool.load("truth.mat")[16:24, 20:70, 11:71], bayer="GRBG"
    )
    assert json.loads(cli("eval --json").out)["mean"] == pytest.approx(expected)
    assert expected["psnr"] > 18


def test_truth_in_the_input_comes_before_truth_mat(cli):
    cli("simulate --size 64x48 --seed 5")
    meas, mask, truth = capture()
    np.savez("c.npz", meas=meas, mask=mask, orig=truth)
    cli("reconstruct c.npz --method gap-tv")
    assert json.loads(cli("eval --json").out)["results"][0]["truth"].endswith("c.npz:orig")


def test_csv_json_and_plot_keep_names_as_text(cli):
    truth = capture()[2]
    np.save("truth.npy", truth)
    np.save("=$a^$.npy", noisy(truth))
    rows = list(csv.DictReader(io.StringIO(cli("eval =$a^$.npy --truth truth.npy --csv --per-frame --plot p.svg").out)))
    assert [row["frame"] for row in rows] == [*map(str, range(8)), "mean"]
    assert rows[0]["name"] == "'=$a^$.npy"
    assert "=$a^$.npy" in Path("p.svg").read_text()
    perfect = json.loads(cli("eval truth.npy --truth truth.npy --json").out, parse_constant=pytest.fail)
    assert perfect["mean"] == {"psnr": 100, "ssim": pytest.approx(1)}


def test_one_bad_result_does_not_stop_the_rest(cli):
    np.save("truth.npy", capture()[2])
    np.save("good.npy", noisy(capture()[2]))
    result = cli.run("eval missing.npy good.npy --truth truth.npy")
    assert result.code == 1
    assert "good.npy" in result.out
    assert "1 of 2 results failed: missing.npy" in result.err


def test_the_table_averages_only_within_a_method(cli):
    cli("simulate --size 40x32 --snapshots 2")
    cli(f"{GAP_TV} -o first.npy --snapshots :1")
    cli("reconstruct raw.mat --mask mask.mat -o learned.npy")
    assert "mean" not in cli("eval").out
    cli(f"{GAP_TV} -o second.npy --snapshots 1:")
    rows = dict(re.findall(r"^(.+?) +(\d+\.\d+) ", cli("eval").out, re.M))
    rows = {name: float(psnr) for name, psnr in rows.items()}
    assert list(rows) == ["first.npy", "learned.npy", "second.npy", "mean of gap-tv"]
    assert rows["mean of gap-tv"] == pytest.approx((rows["first.npy"] + rows["second.npy"]) / 2, abs=0.011)


@pytest.mark.parametrize(("white", "highest", "peak"), [(255, 256, 255), (1, 1.08, 1), (255, 300, 1023)])
def test_a_little_overshoot_keeps_the_peak_and_the_peak_is_always_shown(cli, white, highest, peak):
    truth = capture()[2] / 255 * white
    truth[0, 0, 0] = highest
    np.save("truth.npy", truth)
    np.save("x.npy", noisy(truth))
    run = "eval x.npy --truth truth.npy"
    assert scitool.evaluate(noisy(truth), truth).peak == peak
    assert json.loads(cli(f"{run} --json").out)["results"][0]["peak"] == peak
    assert cli(run).out.split()[3::4] == ["peak", str(peak)]
    assert float(next(csv.DictReader(io.StringIO(cli(f"{run} --csv").out)))["peak"]) == peak


def test_a_perfect_frame_counts_as_100_db():
    truth = capture(2)[2]
    result = np.stack([truth[0], noisy(truth)[1]])
    assert scitool.evaluate(result, truth)["psnr"] == (100 + scitool.evaluate(result[1], truth[1])["psnr"]) / 2


def test_a_sparse_scene_that_came_out_blurred_is_scored():
    truth, blurred = np.zeros((2, 2, 32, 32))
    truth[:, 10, 10], blurred[:, 8:13, 8:13] = 250, 10
    assert scitool.evaluate(blurred, truth)["psnr"] == pytest.approx(
        10 * np.log10(255**2 / np.mean((blurred - truth) ** 2))
    )


def test_a_truth_that_clipping_cannot_reach_is_named():
    truth = capture()[2] - 100
    with pytest.warns(scitool.ScitoolWarning, match="clipped to 0..255"):
        scitool.evaluate(truth, truth)


def test_a_peak_far_above_the_truth_is_named():
    truth = capture()[2] / 200
    with pytest.warns(scitool.ScitoolWarning, match="a peak of 255 flatters"):
        scitool.evaluate(noisy(truth), truth)


def test_a_simulation_is_scored_at_its_own_white(cli):
    Path("rig.toml").write_text("version = 1\n[sensor]\ngain = 0.5\nread_noise = 4\nwhite_level = 4095")
    scores = []
    for level in (0.9, 0.45, 0.02):
        cli(f"simulate --size 64x64 --snapshots 1 --profile rig.toml --level {level} --force")
        cli("reconstruct raw.mat --mask mask.mat --profile rig.toml --method gap-tv -o x.npy --force")
        scores.append(json.loads(cli("eval x.npy --json").out)["results"][0])
        compared = json.loads(cli("compare raw.mat --profile rig.toml --method gap-tv --json").out)["results"][0]
        assert compared["psnr"] == pytest.approx(scores[-1]["psnr"])
    assert scores[0]["psnr"] > scores[1]["psnr"] > scores[2]["psnr"]
    assert scores[0]["peak"] == pytest.approx(2 * scores[1]["peak"])


@pytest.mark.parametrize("damage", [np.zeros_like, lambda frames: frames * np.nan, lambda frames: frames[:, ::-1]])
def test_with_no_truth_a_results_own_frames_are_checked(cli, damage):
    meas, mask, _ = capture(snapshots=2)
    np.savez("c.npz", meas=meas, mask=mask)
    cli("reconstruct c.npz --method gap-tv -o x.npz")
    said = cli("eval x.npz").out
    assert "residual" in said
    assert "method's left_out_error" in said
    stored = dict(np.load("x.npz"))
    stored["frames"][8:] = damage(stored["frames"][8:])
    np.savez("x.npz", **stored)
    assert "x.npz" in cli.refuses("eval x.npz")
