import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import scitool
from scitool.camera.masks import seeded_mask

SIZE = (72, 88)
LABELS = np.pad(np.ones((56, 72), int), 8)
TIMES = np.arange(32)
SHAKE = np.column_stack([np.sin(0.71 * TIMES + 1), np.cos(1.9 * TIMES)])


def texture(shifts):
    """Frames of a speckled plate at these (x, y), with white near 1."""
    still = ndimage.gaussian_filter(np.random.default_rng(3).normal(size=(128, 128)), (1.2, 1.8), mode="wrap")
    waves = np.fft.fft2(0.5 + 0.14 * still / still.std())
    moved = [np.fft.ifft2(ndimage.fourier_shift(waves, each[::-1])).real for each in shifts]
    return np.array(moved)[:, : SIZE[0], : SIZE[1]].clip(0)


def edge(shifts, normal):
    rows, columns = np.indices(SIZE)
    across = (columns - 44) * normal[0] + (rows - 36) * normal[1]
    return 0.5 + 0.35 * np.tanh((across - (shifts @ normal)[:, None, None]) / 1.5)


def film(frames, kind="binary", bayer=None, seed=0):
    mask = seeded_mask(kind, (8, *SIZE), 5)
    light = scitool.simulate(frames[..., None] * (0.7, 1, 0.5) if bayer else frames, mask, bayer=bayer)
    return np.random.default_rng(seed).poisson(2000 * light).astype(np.float32), mask


def follow(frames, kind="binary", bayer=None, labels=LABELS):
    shifts, errors = scitool.trace_motion(*film(frames, kind, bayer), labels, bayer=bayer, align=False)
    assert shifts.shape == errors.shape == (len(frames), labels.max(), 2)
    return shifts[:, 0], errors[:, 0]


def kept(found, true):
    true = true - true.mean(0)
    return np.sum(found * true) / np.sum(true**2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("true", "options"),
    [
        (0.3 * SHAKE, {}),
        (0.3 * SHAKE, {"kind": "shifted"}),
        (0.3 * SHAKE, {"kind": "constant"}),
        (0.3 * SHAKE[:8], {}),
        (0.3 * np.tile(SHAKE[:8], (4, 1)), {}),  # In step with the camera.
        (1.5 * SHAKE, {"bayer": "GRBG"}),
        (3 * SHAKE, {}),
        (np.outer(TIMES, (0.4, -0.2)), {}),
    ],
)
def test_motion_keeps_its_size_and_the_errors_are_honest(true, options):
    shifts, errors = follow(texture(true), **options)
    assert kept(shifts, true) == pytest.approx(1, abs=0.1 if "bayer" in options else 0.05)  # Its planes are aliased.
    assert np.mean(np.abs(shifts - true + true.mean(0)) < 2 * errors) > 0.8
    assert errors.mean() < (0.12 if options.get("bayer") else 0.05)


def test_changing_light_is_not_taken_for_motion():
    light = (1 + 0.3 * SHAKE[:, 0])[:, None, None]
    ramp = np.linspace(0.4, 1, SIZE[1])
    shifts, errors = follow(ramp * texture(0 * SHAKE) * light + 0.1 * (1 + SHAKE[:, 1, None, None]))
    assert np.abs(shifts).max() < 0.1 and np.mean(np.abs(shifts) < 2 * errors) > 0.85


def test_an_edge_gives_only_the_motion_across_it():
    with pytest.warns(scitool.ScitoolWarning, match="an edge along y, so motion in y cannot be seen"):
        shifts, _ = follow(edge(0.4 * SHAKE, np.array([1.0, 0])))
    assert np.isnan(shifts[:, 1]).all()
    assert kept(shifts[:, 0], 0.4 * SHAKE[:, 0]) == pytest.approx(1, abs=0.06)
    normal = np.array([0.6, 0.8])
    with pytest.warns(scitool.ScitoolWarning, match="slanted edge.* 53°"):
        shifts, _ = follow(edge(0.4 * SHAKE, normal))
    assert kept(shifts, np.outer(0.4 * SHAKE @ normal, normal)) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(
    ("frames", "message"),
    [(lambda: np.full((16, *SIZE), 0.5), "blank"), (lambda: texture(40 * SHAKE[:16]), "not followed")],
)
def test_what_cannot_be_followed_is_named_and_left_empty(frames, message):
    with pytest.warns(scitool.ScitoolWarning, match=message):
        shifts, errors = follow(frames())
    assert np.isnan(shifts).all() and np.isnan(errors).all()


def test_a_region_with_a_still_part_is_named():
    frames = texture(0.3 * SHAKE)
    frames[..., :36] = texture(0 * SHAKE)[..., :36]
    with pytest.warns(scitool.ScitoolWarning, match="not moving as one"):
        follow(frames)


def test_small_regions_and_dependent_patterns_are_refused():
    labels = np.zeros(SIZE, int)
    labels[:6, :6] = 1
    with pytest.raises(scitool.ScitoolError, match="too small for the motion"):
        follow(texture(SHAKE[:8]), labels=labels)
    with pytest.raises(scitool.ScitoolError, match="Only 5 of the mask's 8 patterns"):
        follow(texture(SHAKE[:8]), kind="run")


def test_the_beam_keeps_its_amplitude(shared):
    meas, mask = (scitool.load(shared / "lab/vibration.mat", role) for role in ("measurement", "mask"))
    with pytest.warns(scitool.ScitoolWarning, match="an edge along x"):
        shifts, _ = scitool.trace_motion(meas, mask, np.ones(meas.shape[1:]))
    assert np.ptp(shifts[:, 0, 1]) == pytest.approx(0.66, rel=0.05)


def table(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_command_gives_micrometres_and_hertz_through_dead_time(cli):
    times_ms = (np.arange(8)[:, None] * 6.3 + (np.arange(8) + 0.5) / 2).ravel()
    meas, mask = film(texture(np.outer(0.3 * np.sin(2 * np.pi * 0.437 * times_ms), (1, 0))))
    np.savez("c.npz", meas=meas, mask=mask)
    Path("rig.toml").write_text(
        "version = 1\n[sensor]\npixel_size_um = 5\n[coding]\nexposure_ms = 4\nperiod_ms = 6.3\n"
    )
    said = cli("trace c.npz --profile rig.toml --region 8,8,72,56 --motion --spectrum s.csv --no-align").out
    ((frequency, amplitude),) = re.findall(r"peak in \S+: (\S+) Hz, amplitude (\S+) .*µm", said)
    assert (float(frequency), float(amplitude)) == (pytest.approx(437, abs=1), pytest.approx(1.5, rel=0.05))

    rows, shifts = table("c.motion.csv"), scitool.trace_motion(meas, mask, LABELS, align=False)[0]
    assert [float(row["time_ms"]) for row in rows] == pytest.approx(times_ms)
    assert [float(row["x8_y8_72x56_y_um"]) for row in rows] == pytest.approx(5 * shifts[:, 0, 1], rel=1e-4)
    strongest = max(table("s.csv"), key=lambda row: float(row["x8_y8_72x56_x_um"]))
    assert float(strongest["frequency_hz"]) == pytest.approx(437, abs=5)
    assert float(strongest["x8_y8_72x56_x_um_floor"]) < 0.05
    assert json.loads(cli("info s.csv --json").out)["record"]["peaks"][0]["frequency_hz"] == pytest.approx(437, abs=1)
    assert "Lomb, 1976" in cli("cite s.csv").out


def test_the_generated_scene_shakes_as_the_manual_says(cli):
    cli("simulate --scene vibration --size 64x64 --snapshots 8 --photons 1000")
    line = "trace raw.mat --mask mask.mat --region 0,0,64,64 --no-align"
    said = cli(f"{line} --motion --spectrum s.svg").out
    peaks = np.array(re.findall(r"(\S+) cycles per frame, amplitude (\S+)", said), float)
    assert peaks == pytest.approx(np.array([[0.09, 0.3], [0.21, 0.15]]), abs=0.015)
    assert "noise floor" in Path("s.svg").read_text("utf-8")
    assert "no significant peaks" in cli(f"{line} --spectrum b.csv").out
    assert "--dff" in cli.refuses(f"{line} --motion --dff")
    assert "cannot hold a spectrum" in cli.refuses(f"{line} --spectrum s.txt")
    assert "two names" in cli.refuses(f"{line} -o a.csv --spectrum a.csv")


@pytest.mark.filterwarnings("ignore:.*not still")
def test_a_mask_that_is_knocked_halfway_is_followed(cli):
    frames, mask = texture(0.3 * SHAKE), seeded_mask("binary", (8, *SIZE), 5)
    frames *= (1 + 0.2 * SHAKE[:, 1])[:, None, None] ** LABELS
    meas = np.concatenate([scitool.simulate(frames[:16], mask), scitool.simulate(frames[16:], np.roll(mask, 2, 2))])
    inner = np.pad(np.ones((48, 64), int), 12)
    shifts, values = scitool.trace_motion(meas, mask, inner)[0][:, 0], scitool.trace(meas, mask, inner)[0][:, 0]
    assert kept(shifts, 0.3 * SHAKE) == pytest.approx(1, abs=0.06)
    assert values == pytest.approx(frames[:, inner > 0].mean(1), abs=0.04)
    np.savez("c.npz", meas=meas, mask=mask)
    cli("reconstruct c.npz --method gap-tv -o r.npy")
    assert "2 columns right in snapshots 2 to 3" in cli("cite r.npy").out


def test_a_trace_that_could_not_be_measured_is_not_said_to_have_no_peaks(cli):
    meas, mask = film(np.full((32, *SIZE), 0.5))
    np.savez("c.npz", meas=meas, mask=mask)
    said = cli("trace c.npz --region 8,8,64,48 --motion --no-align --spectrum s.csv").out
    assert "no spectrum of" in said and "no significant peaks" not in said
