import csv
from pathlib import Path

import numpy as np
import pytest
import roifile
from PIL import Image
from scenes import capture, lab_capture

import scitool
from scitool.camera.masks import run_mask, seeded_mask
from scitool.io.region_files import read_regions
from scitool.simulation.drawing import clouds

SIZE = (64, 96)
LABELS = np.kron([[0, 7, 0, 3, 0, 12], [9, 0, 5, 0, 2, 0]], np.ones((32, 16), np.uint8)).astype(np.uint8)


def cells(kind="binary", bayer=None, snapshots=12):
    """Textured regions that spike for single frames, and their true traces."""
    rng, count = np.random.default_rng(0), 8 * snapshots
    spikes = 1 + 0.5 * (rng.random((count, 13)) < 0.1)
    frames = (100 + 15 * clouds(SIZE, 6, rng)) * spikes[:, LABELS]
    mask = seeded_mask(kind, (8, *SIZE), 0)
    meas = scitool.simulate(frames[..., None] * (1.2, 1, 0.8) if bayer else frames, mask, bayer=bayer, noise=15)
    return meas, mask, np.column_stack([frames[:, each == LABELS].mean(1) for each in np.unique(LABELS)[1:]])


def table(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"kind": "shifted"}, {"kind": "gray"}, {"bayer": "RGGB"}])
def test_spikes_keep_their_height_and_the_errors_are_honest(options):
    meas, mask, truth = cells(**options)
    values, errors = scitool.trace(meas, mask, LABELS, bayer=options.get("bayer"))
    rest = np.median(truth, 0)
    assert np.sum((values - rest) * (truth - rest)) / np.sum((truth - rest) ** 2) == pytest.approx(1, abs=0.07)
    assert 0.85 < np.mean(np.abs(values - truth) < 2 * errors) < 0.995


def test_moving_content_is_named_and_its_errors_still_hold():
    meas, mask, truth = lab_capture("particles", size=(96, 96))
    with pytest.warns(scitool.ScitoolWarning, match="Region 1 is not still"):
        values, errors = scitool.trace(meas, mask, np.ones((96, 96), bool))
    assert np.all(np.abs(values[:, 0] - truth.mean((1, 2))) < 3.5 * errors[:, 0])


def test_small_regions_get_a_message():
    meas, mask, _ = cells(snapshots=1)
    labels = LABELS.copy()
    labels[:3, :3] = 1
    with pytest.warns(scitool.ScitoolWarning, match="Region 1 is too small for 8"):
        values, _ = scitool.trace(meas, mask, labels)
    assert np.isnan(values).any(0).tolist() == [True] + [False] * 6
    for wrong, word in ((labels == 1, "too small"), (labels.T, "one label for each"), (labels / 2, "whole numbers")):
        with pytest.raises(scitool.ScitoolError, match=word):
            scitool.trace(meas, mask, wrong)


def test_the_command_writes_times_values_and_a_plot(cli):
    meas, mask, _ = cells(snapshots=3)
    np.savez("c.npz", meas=meas + 20, mask=mask)
    Image.fromarray(LABELS).save("labels.png")
    Path("rig.toml").write_text("version = 1\n[sensor]\nblack_level = 20\n[coding]\nexposure_ms = 8")
    run = "trace c.npz --labels labels.png --region 16,0,16,32 --profile rig.toml --no-align"
    cli(f"{run} --plot p.svg")
    rows, (values, errors) = table("c.traces.csv"), scitool.trace(meas, mask, LABELS)
    assert list(rows[0])[:4] == ["frame", "time_ms", "2", "2_error"]
    assert [float(rows[9][name]) for name in ("time_ms", "7", "7_error", "x16_y0_16x32")] == pytest.approx(
        [9.5, values[9, 3], errors[9, 3], values[9, 3]], rel=1e-4
    )
    assert "time (ms)" in Path("p.svg").read_text("utf-8")
    cli(f"{run} --snapshots 1:2 -o part.csv")
    assert table("part.csv") == rows[8:16]
    cli(f"{run} --dff -o dff.csv")
    assert float(table("dff.csv")[9]["7"]) == pytest.approx(values[9, 3] / np.median(values[:, 3]) - 1, abs=1e-4)
    assert "no region" in cli.refuses("trace c.npz -o x.csv")
    assert "outside" in cli.refuses("trace c.npz -o x.csv --region 90,0,10,10")


def test_fijis_shapes_and_names(cli):
    box = {"left": 10, "top": 20, "right": 30, "bottom": 30}
    shapes = [
        roifile.ImagejRoi(roitype=roifile.ROI_TYPE.RECT, name="=1+1", **box),
        roifile.ImagejRoi(roitype=roifile.ROI_TYPE.OVAL, name="oval", **box),
        roifile.ImagejRoi.frompoints([[10, 20], [30, 20], [30, 30], [10, 30]], name="outline"),
    ]
    roifile.roiwrite("RoiSet.zip", shapes)
    square, oval, outline = read_regions("RoiSet.zip", SIZE)
    assert square.pixels[[0, -1]].tolist() == [20 * 96 + 10, 29 * 96 + 29]
    assert len(oval.pixels) == pytest.approx(np.pi * 50, rel=0.03)
    np.testing.assert_array_equal(outline.pixels, square.pixels)
    meas, mask, _ = capture(size=SIZE)
    np.savez("c.npz", meas=meas, mask=mask)
    cli("trace c.npz --labels RoiSet.zip")
    assert "'=1+1" in table("c.traces.csv")[0]
    roifile.ImagejRoi(roitype=roifile.ROI_TYPE.LINE, **box).tofile("line.ROI")
    assert "no area" in cli.refuses("trace c.npz --labels line.ROI --force")


@pytest.mark.parametrize("left", [-40, 200])
def test_an_outline_outside_the_frames_is_named(left):
    roifile.ImagejRoi.frompoints([[left, 5], [left + 20, 5], [left, 30]], name="stray").tofile("x.roi")
    with pytest.raises(scitool.ScitoolError, match="stray lies outside"):
        read_regions("x.roi", SIZE)


def lit_texture(light, snapshots=16):
    """A fine, still texture under a light that is given for each pixel of each frame, with 1,000 photons at white."""
    rng, mask = np.random.default_rng(1), seeded_mask("binary", (8, *SIZE), 2)
    frames = (120 + 30 * clouds(SIZE, 2, rng)).clip(0) * light(np.arange(8 * snapshots)[:, None, None])
    return rng.poisson(4 * scitool.simulate(frames, mask)) / 4, mask, frames[:, 16:32, 16:32].mean((1, 2))


BOX = np.pad(np.ones((16, 16), np.uint8), ((16, 32), (16, 64)))
TILES = np.kron(np.arange(1, 25).reshape(4, 6), np.ones((16, 16), int))


def test_a_still_texture_gives_no_oscillation_and_reaches_the_photon_limit():
    meas, mask, truth = lit_texture(lambda frame: np.ones(frame.shape))
    values = scitool.trace(meas, mask, BOX)[0].reshape(16, 8)
    assert np.ptp(values.mean(0)) < 0.01 * truth[0]
    patterns = mask[:, BOX > 0]
    limit = np.sqrt(np.linalg.inv(patterns @ patterns.T).diagonal().mean() * meas[:, BOX > 0].mean() / 4)
    assert values.std(0, ddof=1).mean() < 1.15 * limit
    assert np.median(scitool.trace(meas, mask, TILES)[1]) < 1.6 * limit


@pytest.mark.parametrize(("lit", "tolerance"), [(1, 0.05), (BOX, 0.25)])
def test_a_light_locked_to_the_camera_is_kept(lit, tolerance):
    meas, mask, truth = lit_texture(lambda frame: 1 + 0.3 * lit * np.sin(np.pi * frame / 2), snapshots=4)
    values, errors = (each[:, 0] for each in scitool.trace(meas, mask, BOX))
    assert np.polyfit(truth, values, 1)[0] == pytest.approx(1, abs=tolerance)
    assert np.mean(np.abs(values - truth) < 2 * errors) > 0.8


def traced_tiles(gains, glow=0, kind="binary"):
    """The values of a coarse, strong texture's tiles under changing light, less the truth, and their errors."""
    rng, mask = np.random.default_rng(1), seeded_mask(kind, (8, *SIZE), 2)
    frames = ((120 + 40 * clouds(SIZE, 6, rng)).clip(5)[..., None] * gains + glow).transpose(2, 0, 1)
    values, errors = scitool.trace(rng.poisson(4 * scitool.simulate(frames, mask)) / 4, mask, TILES, align=False)
    return values - np.column_stack([frames[:, each == TILES].mean(1) for each in range(1, 25)]), errors


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("dark", "kind"), [(0, "binary"), (0, "constant"), (0.1, "binary"), (0.4, "binary")])
def test_errors_cover_the_bright_frames_of_a_strobe(dark, kind):
    wrong, errors = traced_tiles(np.where(np.arange(32) % 8 == 2, 2, 2 * dark), kind=kind)
    assert errors.max() < 15
    assert np.sqrt(np.square(wrong / errors)[2::8].mean()) < 1.15


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("in_proportion", "evenly"), [(0.4, 0), (0, 50), (0.3, 20)])
def test_a_texture_that_brightens_reaches_the_photon_limit(in_proportion, evenly):
    wave = np.sin(1.2 * np.arange(96))
    changing, steady = (traced_tiles(1 + in_proportion * each, evenly * (1 + each))[0] for each in (wave, 0 * wave))
    assert changing.reshape(12, -1).std(0).mean() < 1.15 * steady.reshape(12, -1).std(0).mean()


def test_a_locked_signal_in_one_region_survives_a_blurred_mask():
    rng, mask = np.random.default_rng(2), seeded_mask("gray", (8, *SIZE), 0)
    wave = 0.3 * np.sin(np.pi * np.arange(32) / 2)
    meas = scitool.simulate((120 + 30 * clouds(SIZE, 8, rng)) * (1 + wave[:, None, None] * BOX), mask, noise=5)
    values = scitool.trace(meas, mask, BOX + 2 * np.roll(BOX, 32, 1))[0]
    assert np.polyfit(wave, values / values.mean(0), 1)[0] == pytest.approx([1, 0], abs=0.15)


def test_a_mask_that_cannot_tell_the_frames_apart_is_named():
    mask = run_mask((8, *SIZE), np.random.default_rng(0), 3)
    with pytest.raises(scitool.ScitoolError, match="Only 6 of the mask's 8 patterns"):
        scitool.trace(100 * mask.sum(0), mask, BOX)
