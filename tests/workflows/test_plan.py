import json
from pathlib import Path

import numpy as np
import pytest

import scitool
from scitool.simulation.scene import generated_scene


def plan(cli, line):
    return json.loads(cli(f"plan {line} --method gap-tv --json").out)


def test_a_row_can_be_built_with_simulate(cli):
    np.save("clip.npy", generated_scene(16, (48, 64), False, 1).read())
    rows = plan(cli, "clip.npy --frames 4,8 --photons 30,3000 --density 0.25 --feature 2 --plot p.svg")["results"]
    assert [(row["frames"], row["photons"]) for row in rows] == [(4, 30), (4, 3000), (8, 30), (8, 3000)]
    assert rows[1]["psnr"] > rows[0]["psnr"] + 1 and "ordinary camera" in Path("p.svg").read_text("utf-8")
    cli("simulate clip.npy --frames 8 --photons 3000 --density 0.25 --feature 2")
    meas, mask, truth = scitool.load("raw.mat", "measurement"), scitool.load("mask.mat", "mask"), np.load("clip.npy")
    frames = scitool.reconstruct(meas, mask, "gap-tv", align=False)
    assert scitool.evaluate(frames, truth)["psnr"] == pytest.approx(rows[3]["psnr"], abs=0.01)
    average = truth.reshape(2, 8, 48, 64).mean(1).repeat(8, 0)
    assert scitool.evaluate(average, truth)["psnr"] == pytest.approx(rows[3]["time_average_psnr"], abs=0.01)
    assert rows[2]["ordinary_psnr"] < rows[3]["ordinary_psnr"] < rows[3]["time_average_psnr"]


def test_coding_is_seen_to_gain_nothing_on_a_still_scene(cli):
    np.save("still.npy", generated_scene(1, (48, 48), False, 0).read().repeat(8, 0))
    said = cli("plan still.npy --frames 8 --photons 1000 --density 0.5 --feature 1 --method gap-tv --csv")
    row = dict(zip(*(line.split(",") for line in said.out.split()), strict=True))
    assert float(row["gain_db"]) < 0 and "needs no mask" in said.err


def test_the_busiest_part_is_chosen_and_any_frame_counts_share_it(cli):
    clip = np.full((90, 200, 400), 40, np.uint8)
    clip[50:, 150:190, 340:390] = generated_scene(40, (40, 50), False, 0).read()
    np.save("clip.npy", clip)
    found = plan(cli, "clip.npy --frames 5,7 --photons 500 --density 0.5 --feature 1")
    (x, y, width, height), (start, stop) = found["roi"], found["scored_frames"]
    assert x <= 345 and x + width >= 385 and y <= 155 and y + height >= 185 and width < 400
    assert stop - start == 32 and stop > 60 and len(found["results"]) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plan --frames 8,x", "--frames"),
        ("plan --density 50", "--density"),
        ("plan --photons nan", "--photons"),
        ("plan --frames 12 --mask-kind hadamard", "Hadamard"),
        ("plan short.npy", "at most 9"),
        ("simulate --mask short.npy --density 0.3", "seeded mask"),
        ("simulate --mask-kind run --density 0.99", "every pixel would be open"),
        ("patterns --size 8x8 --mask-kind gray", "1-bit"),
    ],
)
def test_bad_input_is_refused(cli, line, message):
    np.save("short.npy", np.ones((9, 32, 32)))
    assert message in cli.refuses(line)


@pytest.mark.parametrize(("kind", "density"), [("binary", 0.25), ("constant", 0.25), ("run", 0.375), ("hadamard", 0.5)])
def test_simulate_and_patterns_make_the_same_mask(cli, kind, density):
    flags = f"--size 62x48 --mask-kind {kind} --density {density} --feature 3 --seed 4"
    cli(f"simulate --snapshots 1 {flags}")
    cli(f"patterns {flags}")
    mask = scitool.load("mask.mat", "mask")
    assert np.array_equal(mask > 0, scitool.load("modulator/sequence", "mask") > 0)
    assert mask.mean() == pytest.approx(density, abs=0.03)
    assert np.array_equal(mask[:, ::3, :60:3], mask[:, 2::3, 2::3])
    assert (np.ptp(mask.sum(0)) == 0) == (kind != "binary")


def test_each_exposure_of_a_running_modulator_has_a_constant_sum(cli):
    cli("simulate --size 16x16 --mask-kind constant --frames 4 --sequence-length 12")
    assert np.all(scitool.load("mask.mat", "mask").reshape(3, 4, 16, 16).sum(1) == 2)


@pytest.mark.parametrize(("sensor", "white"), [("", 255), ("gain = 2.0\nwhite_level = 60000", 400)])
def test_photons_set_the_shot_noise(cli, sensor, white):
    np.save("white.npy", np.full((8, 64, 64), 255.0))
    Path("rig.toml").write_text(f"version = 1\n[sensor]\n{sensor}\n")
    cli("simulate white.npy --photons 200 --mask-kind constant --profile rig.toml")
    meas = scitool.load("raw.mat", "measurement")
    assert meas.mean() == pytest.approx(4 * white, rel=0.01)
    assert meas.mean() / meas.std() == pytest.approx(800**0.5, rel=0.05)


def test_a_rounded_density_is_given_as_it_was_used(cli):
    np.save("clip.npy", generated_scene(8, (32, 32), False, 1).read())
    rows = plan(cli, "clip.npy --frames 8 --photons 100 --density 0.3,0.25 --feature 1 --mask-kind constant")["results"]
    assert [row["density"] for row in rows] == [0.25]
    cli("simulate clip.npy --density 0.3 --mask-kind constant")
    assert "a density of 0.25" in cli("cite raw.mat").out and scitool.load("mask.mat", "mask").mean() == 0.25
