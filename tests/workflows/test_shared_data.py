"""The field's own files, where they are at hand."""

import json

import numpy as np
import pytest

import scitool

GAP_TV = "reconstruct --method gap-tv --no-preview --force"


def test_good_captures_get_no_warning(cli, shared):
    for path in [
        *shared.glob("benchmark/*.mat"),
        *shared.glob("real/4*.mat"),
        shared / "conventions/traffic8_unit_scale.mat",
    ]:
        assert "warning" not in cli(GAP_TV, path).err, path


def test_gap_tv_reaches_the_published_quality(cli, shared):
    cli(GAP_TV, shared / "benchmark")
    scores = json.loads(cli("eval --json").out)
    assert len(scores["results"]) == 3
    assert scores["mean"]["psnr"] > 28.4


def test_the_default_keeps_its_score(cli, shared):
    scenes = [shared / "benchmark" / f"{name}8_cacti.mat" for name in ("runner", "drop")]
    scores = json.loads(cli("compare --method auto --json", *scenes).out)["results"]
    assert scores[0]["psnr"] > 38.7
    assert scores[1]["psnr"] > 42.45


def test_other_groups_files_work_as_sources_and_masks(cli, shared):
    folder = shared / "conventions"
    cli("simulate --mask", folder / "mask_frames_first.mat", folder / "patch_save_traffic3.mat", "--frames", 3)
    cli(f"{GAP_TV} raw.mat --frames 3 --mask", folder / "mask_frames_first.mat")
    assert json.loads(cli("eval --json --truth", folder / "patch_save_traffic3.mat").out)["mean"]["psnr"] > 22
    assert "128x128" in cli("simulate -o small --mask", folder / "mask_int64_128.mat").out


def test_the_bayer_file_reconstructs_and_its_scale_mismatch_is_named(cli, shared):
    assert "RGB (from RGGB)" in cli(GAP_TV, shared / "conventions/bayer_hotdog.mat").out
    assert "scales differ" in cli.refuses("eval")
    assert "--bgr" in cli("eval --scale 255").err
    assert json.loads(cli("eval --scale 255 --bgr --json").out)["mean"]["psnr"] > 24


def test_wrong_masks_and_unsummed_frames_are_noticed(cli, shared):
    assert "zero wherever" in cli(GAP_TV, shared / "conventions/unsummed_meas_fan_cacti.mat").err
    for path in shared.glob("benchmark/*.mat"):
        assert "does not fit" in cli(GAP_TV, path, "--mask", shared / "conventions/another_mask.mat").err


@pytest.mark.parametrize("name", ["gray8", "gray10", "rggb8"])
def test_published_stformer_checkpoints_match_the_authors_output(cli, shared, name):
    folder = shared / "stformer-format"
    colour = "--bayer RGGB" if name == "rggb8" else ""
    said = cli(
        f"reconstruct -o out.npy --peak 1 --device cpu {colour}",
        folder / f"{name}.mat",
        "--weights",
        folder / f"{name}.pth",
    ).err
    np.testing.assert_allclose(scitool.load("out.npy"), np.load(folder / f"{name}.expected.npy"), atol=1e-4)
    assert ("trained on binary" in said) == (name == "gray10")


def test_the_default_never_loses_to_gap_tv_on_lab_scenes(cli, shared):
    result = cli("compare --method gap-tv --method auto --peak 4095 --json", *sorted(shared.glob("lab/*.mat")))
    plain, learned = np.reshape([each["psnr"] for each in json.loads(result.out)["results"]], (-1, 2)).T
    assert (learned > plain).all()
    assert np.mean(learned - plain) > 4
    assert "diverged" not in result.err


def test_the_uncertainty_is_of_the_errors_size(shared):
    (path,) = shared.glob("benchmark/runner*.mat")
    meas, mask, truth = (scitool.load(path, role) for role in ("measurement", "mask", "frames"))
    result = scitool.solve(meas[0], mask, uncertainty=True)
    assert 0.85 < np.mean(np.abs(result.frames - truth) < 2 * result.uncertainty) < 0.97
