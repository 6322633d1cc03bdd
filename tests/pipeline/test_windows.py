"""Adjacent snapshots help one another, and the stream keeps its promises."""

import numpy as np
import pytest
from scenes import drifting, psnr, record

import scitool
from scitool.camera.masks import run_mask, seeded_mask
from scitool.camera.timing import Timing
from scitool.io.journal import Journal
from scitool.methods.learned.dead_time import changes_in, dead_times
from scitool.methods.learned.runner import Learned
from scitool.methods.method import Snapshot
from scitool.pipeline.windows import Windows, blend
from scitool.simulation.drawing import clouds, warp
from scitool.simulation.scene import generated_scene


def recording(snapshots, frames=4, size=(32, 40), bayer=None, seed=0):
    truth = generated_scene(snapshots * frames, size, bool(bayer), seed).read()
    mask = seeded_mask("binary", (frames, *size), 0)
    return scitool.simulate(truth, mask, bayer=bayer), mask, truth


def landscape(speed, frames):
    """A picture with detail of several sizes, which drifts this many pixels a frame."""
    rng, (rows, columns) = np.random.default_rng(0), np.mgrid[:64, :80]
    picture = 128 + sum(size * clouds((128, 128), grain, rng) for grain, size in ((3, 10), (8, 20), (20, 30)))
    return np.stack([warp(picture, rows + 0.4 * speed * time, columns + speed * time) for time in range(frames)])


def by_snapshot(frames, truth, count):
    return np.array([psnr(*pair) for pair in zip(np.split(frames, count), np.split(truth, count), strict=True)])


@pytest.mark.parametrize("windows", [Windows(), Windows(5, 1), Windows(3, 0), Windows(2, 1)])
def test_a_range_gets_exactly_the_windows_that_hold_its_snapshots(windows):
    for total in range(1, 12):
        every = list(windows.covering(range(total), total))
        assert sorted({number for each in every for number in each}) == list(range(total))
        if windows.overlap:
            assert all(any(n in each and n + 1 in each for each in every) for n in range(total - 1))
        for start in range(total):
            for stop in range(start + 1, total + 1):
                needed = [each for each in every if each.start < stop and start < each.stop]
                assert list(windows.covering(range(start, stop), total)) == needed


@pytest.mark.parametrize("bayer", [None, "GBRG"])
def test_a_blend_still_gives_the_measurement(bayer):
    rng = np.random.default_rng(0)
    mask, first = rng.random((8, 6, 8), np.float32), rng.random((8, 6, 8, 3)[: 4 if bayer else 3], np.float32)
    second = first + (np.arange(8) % 2 - 0.5).reshape(8, *[1] * (first.ndim - 1)) * rng.random(
        first.shape[1:], np.float32
    )
    blended = blend(first, second.astype(np.float32), mask, bayer)
    measured = [scitool.simulate(each, mask, bayer=bayer) for each in (first, second, blended)]
    np.testing.assert_allclose(measured[2], (measured[0] + measured[1]) / 2, atol=2e-3)
    assert np.abs(blended - first)[0].mean() < 0.5 * np.abs(blended - second)[0].mean()


@pytest.mark.parametrize("bayer", [None, "GRBG"])
def test_neighbours_help_and_the_movie_stops_pulsing(bayer):
    truth = landscape(0.8, 24)
    truth = truth[..., None] * np.float32([1, 0.8, 0.6]) if bayer else truth
    mask = seeded_mask("binary", (8, 64, 80), 0)
    meas = scitool.simulate(truth, mask, bayer=bayer)
    together, alone = (scitool.reconstruct(meas, mask, bayer=bayer, separate=each) for each in (False, True))
    assert (by_snapshot(together, truth, 3) > by_snapshot(alone, truth, 3) + 0.3).all()
    joined, apart = (by_snapshot(each[8:16], truth[8:16], 8) for each in (together, alone))
    assert joined[1:-1].mean() - joined[::7].mean() < 0.7 * (apart[1:-1].mean() - apart[::7].mean())


def test_unrelated_shots_are_solved_as_if_alone():
    rng, mask = np.random.default_rng(0), seeded_mask("binary", (4, 48, 48), 0)
    truth = np.concatenate(
        [np.repeat(128 + 40 * clouds((48, 48), 4, rng)[None], 4, 0) for _ in range(3)] + [0 * mask + 9]
    )
    meas = scitool.simulate(truth, mask, noise=2)
    together, alone = (scitool.reconstruct(meas, mask, separate=each, precision="float32") for each in (False, True))
    np.testing.assert_allclose(together, alone, atol=0.05)


@pytest.mark.parametrize("dead", [1, 2, 4, 8])
@pytest.mark.parametrize("is_fine", [False, True])
def test_dead_time_that_nobody_stated_does_no_harm(dead, is_fine):
    video = 255 * drifting(0.5, -0.3, frames=16 + dead)[0].numpy() if is_fine else landscape(0.6, 16 + dead)
    truth, mask = np.concatenate([video[:8], video[-8:]]), seeded_mask("binary", (8, 64, 80), 0)
    meas = scitool.simulate(truth, mask, noise=2)
    together, alone = (by_snapshot(scitool.reconstruct(meas, mask, separate=each), truth, 2) for each in (False, True))
    assert (together > alone + (0.2 if dead == 1 and not is_fine else -0.1)).all()


@pytest.mark.parametrize("kind", ["binary", "shifted", "gray"])
@pytest.mark.parametrize(("grain", "speed"), [(16, 0.7), (3, 0.13)])
def test_dead_time_is_read_from_the_measurements(kind, grain, speed):
    (rows, columns), mask = np.mgrid[:128, :128], seeded_mask(kind, (8, 128, 128), 0)
    picture = 0.5 + 0.15 * clouds((128, 128), grain, np.random.default_rng(1))
    video = np.stack([warp(picture, rows - speed * time, columns + speed * time / 2) for time in range(20)])
    for dead in (0, 2, 4):
        snapshots = [Snapshot(scitool.simulate(video[at : at + 8], mask), mask, 0.0) for at in (0, 8 + dead)]
        assert 8 * dead_times(snapshots, changes_in(snapshots))[0] == pytest.approx(dead, abs=0.7 + 0.2 * dead)


def test_known_times_reach_the_network(cli, monkeypatch):
    assert Timing(10, 15).dead_time_before(3) == 0.5
    assert [Timing(exposure_numbers=(0, 1, 4)).dead_time_before(each) for each in (1, 2)] == [0, 2]
    cli("simulate --size 32x32 --snapshots 3 --frames 4")
    with open("rig.toml", "w") as file:  # noqa: PTH123
        file.write("version = 1\n[coding]\nexposure_ms = 8\nperiod_ms = 11\n")
    gaps, solve_all = [], Learned.solve_all
    noting = lambda each: gaps.append(each.gap) or each  # noqa: E731
    monkeypatch.setattr(Learned, "solve_all", lambda self, snapshots: solve_all(self, map(noting, snapshots)))
    cli("reconstruct raw.mat --mask mask.mat --profile rig.toml --effort fast -o x.npy")
    assert gaps == [None, 1.5, 1.5]
    assert record("x.npy")["settings"]["separate"] is False


def test_a_range_and_a_resumed_run_give_the_full_runs_frames(cli, monkeypatch):
    meas, mask, _ = recording(10)
    np.savez("c.npz", meas=meas, mask=mask)
    run = "reconstruct c.npz --effort fast --force"
    whole = scitool.reconstruct(meas, mask, effort="fast")
    assert np.abs(whole - scitool.reconstruct(meas, mask, effort="fast", separate=True)).max() > 1
    for start, stop in ((4, 5), (3, 9), (9, 10)):
        cli(f"{run} -o part.npy --snapshots {start}:{stop}")
        np.testing.assert_array_equal(np.load("part.npy"), whole[4 * start : 4 * stop])
    append = Journal.append

    def failing(self, *arguments):
        if self.done == 4:
            raise OSError(28, "No space left on device")
        append(self, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", failing)
        assert cli.run(f"{run} -o x.npy").code
    assert "from snapshot 4" in cli("reconstruct c.npz --effort fast -o x.npy --resume").err
    np.testing.assert_array_equal(np.load("x.npy"), whole)


def test_mirror_images_keep_each_snapshot_in_its_place():
    meas, mask, truth = recording(3)
    standard, best = (
        by_snapshot(scitool.reconstruct(meas, mask, effort=each), truth, 3) for each in ("standard", "best")
    )
    # A snapshot averaged with another one would lose many dB.
    assert best.mean() > standard.mean() and (best > standard - 0.1).all()


@pytest.mark.filterwarnings("ignore:.*diverged")
def test_a_users_method_gets_each_snapshot_once():
    meas, mask, _ = recording(7)
    seen = []
    scitool.reconstruct(meas, mask, lambda y, m: seen.append(y) or m * y / np.maximum(m.sum(0), 1), peak=1)
    np.testing.assert_allclose(seen, meas, rtol=1e-6)


def test_a_small_shake_keeps_most_of_its_size():
    rows, columns = np.mgrid[:48, :96]
    bars = 30 + 90 * (1 + np.tanh(2 * np.sin(rows / 3)))
    truth = np.stack([warp(bars, rows + 0.3 * np.sin(1.1 * time), columns) for time in range(16)])
    mask = seeded_mask("binary", (8, 48, 96), 1)
    counts = np.random.default_rng(0).poisson(scitool.simulate(truth, mask) * 1000 / 255)
    frames = scitool.reconstruct(counts * 255 / 1000, mask)
    moved, true = frames - frames.mean(0), truth - truth.mean(0)
    assert 0.75 < (moved * true).sum() / np.square(true).sum() < 1.1


def test_one_run_for_each_pixel_is_nearly_as_good_as_a_random_mask():
    truth, rng = generated_scene(8, (64, 64), False, 1).read(), np.random.default_rng(0)
    masks = run_mask(truth.shape, rng, 4, wraps=True), seeded_mask("binary", truth.shape, 0)
    by_runs, by_chance = (psnr(scitool.reconstruct(scitool.simulate(truth, each), each), truth) for each in masks)
    assert by_runs > by_chance - 2.5


def test_a_step_in_the_light_keeps_its_size():
    truth, mask = landscape(0.5, 16) * np.repeat([1, 1.05], 8)[:, None, None], seeded_mask("binary", (8, 64, 80), 0)
    frames = scitool.reconstruct(scitool.simulate(truth, mask), mask, align=False)
    assert frames[8].mean() / frames[7].mean() == pytest.approx(truth[8].mean() / truth[7].mean(), abs=0.01)


def test_margins_do_not_spoil_the_edges_of_a_pan():
    def score(size, **options):
        truth, mask = landscape(0.7, 8)[:, :size, :size], seeded_mask("binary", (8, 64, 80), 0)[:, :size, :size]
        return psnr(scitool.reconstruct(scitool.simulate(truth, mask), mask, align=False, **options), truth)

    usual = score(48)
    assert score(45) > usual - 0.4
    assert score(48, effort="best") > usual
    assert score(48, method="stformer") > usual - 0.1
