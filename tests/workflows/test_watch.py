import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scenes import capture, psnr, record

import scitool
from scitool.calibration.gauges import read_mask
from scitool.camera.capture import Camera
from scitool.camera.coding import Masks
from scitool.camera.profile import Sensor
from scitool.pipeline import live
from scitool.pipeline.settings import Settings
from scitool.pipeline.stream import Statistics
from scitool.workflows.watch import arrivals as arrivals_module
from scitool.workflows.watch.arrivals import Arrivals

WATCH = "watch camera --method gap-tv --peak 255 --noise 0"
HERE = f"{WATCH} --no-browser --port 0"


@pytest.fixture
def camera():
    meas, mask, _ = capture(snapshots=7)
    Path("camera").mkdir()
    np.save("camera/mask.npy", mask)
    return meas, scitool.reconstruct(meas, mask, "gap-tv", peak=255, noise=0)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_it_saves_what_reconstruct_gives_and_continues_a_grown_folder(cli, camera):
    meas, frames = camera
    for number in (8, 9, 10):
        tifffile.imwrite(f"camera/f{number}.tif", meas[number - 8])
    cli(f"{HERE} -o out.tif --stop-after 2")
    assert "--resume" in cli.refuses(f"{HERE} -o out.tif")
    assert "other settings" in cli.refuses(f"{HERE} -o out.tif --resume --iterations 3")
    np.save("camera/f11.npy", meas[3:])
    cli(f"{HERE} -o out.tif --resume --stop-after 5")
    cli(f"{HERE} -o out.tif --resume --stop-after 7")
    np.testing.assert_array_equal(scitool.load("out.tif"), frames)
    assert record("out.tif")["watched"]["files"] == {"f8.tif": 1, "f9.tif": 1, "f10.tif": 1, "f11.npy": 4}
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_loses_nothing(cli, camera, serve, stop):
    meas, frames = camera
    process, _ = serve(f"{WATCH} -o out.h5")
    np.save("camera/a.npy", meas[:3])
    wait_for(
        lambda: (
            sum(each.stat().st_size for each in Path().glob(".out*/entries")) >= 3 * (8 * len(Statistics._fields) + 4)
        )
    )
    process.send_signal(stop)
    assert (process.wait(60) == 0) == Path("out.h5").exists() == (stop == signal.SIGINT)
    np.save("camera/b.npy", meas[3:])
    cli(f"{HERE} -o out.h5 --resume --stop-after 7")
    np.testing.assert_array_equal(scitool.load("out.h5"), frames)


def test_a_slow_writer_is_waited_for_and_a_bad_file_is_named(camera, monkeypatch):
    monkeypatch.setattr(arrivals_module, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(arrivals_module, "_LISTING_SHARE", 1e9)
    meas, notices = camera[0], []
    arrivals = Arrivals(Path("camera"), Sensor(width=64, height=48, pixel_format="Mono16"), [], {}, notices.append)

    def poll():
        return [(each.path.name, each.snapshots) for each in arrivals.poll()]

    tifffile.imwrite("whole.tif", meas[0])
    data = Path("whole.tif").read_bytes()
    Path("camera/1.tif").write_bytes(data[:5000])
    assert poll() == poll() == notices == []
    Path("camera/1.tif").write_bytes(data)
    assert poll() == [("1.tif", range(1))]
    Path("camera/2.tif").write_bytes(data[:5000])
    meas[:2].astype("<u2").tofile("camera/3.raw")
    assert poll() == [("3.raw", range(2))]
    assert [each[:13] for each in notices] == ["Skipped 2.tif"]
    meas[:5].astype("<u2").tofile("camera/3.raw")
    assert poll() == [("3.raw", range(2, 5))]


def test_a_live_simulation_can_be_watched_with_a_running_modulator(cli):
    rig = "--size 48x40 --frames 4 --sequence-length 6 --snapshots 5"
    assert "5 snapshots" in cli(f"simulate --live --rate 1000 -o camera {rig}").out
    cli(f"simulate {rig}")
    cli(f"{HERE} --frames 4 --sequence-length 6 -o out.npy --stop-after 5")
    assert psnr(np.load("out.npy"), scitool.load("truth.mat")) > 25
    assert cli(f"{HERE} --frames 4 --sequence-length 6 --stop-after 5").code == 0
    assert "not a folder" in cli.refuses("watch nowhere")


def test_the_correction_follows_a_mask_that_is_being_moved(monkeypatch):
    monkeypatch.setattr(live, "_CALIBRATING_SHARE", 1e9)
    _, mask, truth = capture(snapshots=8, size=(96, 96))
    camera, notices = Camera(Masks(mask, 8)), []
    solver = live.LiveSolver(live.capture_of([mask[0]], 0, camera), Settings(method="gap-tv"), notices.append)
    for number, columns in enumerate([3, 3, 2, 2, 0, 0, 0, 0]):
        frames = truth[8 * number : 8 * number + 8]
        raw = scitool.simulate(frames, np.roll(mask, columns, 2))
        solver.gauged_alignment = read_mask(live.capture_of([raw], number, camera)).alignment
        solved = solver.solve(number, raw)
        assert solver.pipeline.prepared.rig.alignment.columns == pytest.approx(columns, abs=0.1)
    assert psnr(solved.frames, frames) > 25
    assert not notices


def test_numbers_in_names_give_the_order_and_show_gaps_and_channels(camera, monkeypatch):
    monkeypatch.setattr(arrivals_module, "_LISTING_SHARE", 1e9)
    notices = []
    arrivals = Arrivals(Path("camera"), Sensor(), [], {}, notices.append)

    def taken_after_writing(*names):
        for name in names:
            np.save(f"camera/{name}.npy", camera[0][0])
        return [each.path.stem for each in arrivals.poll()]

    assert taken_after_writing("c0_t0", "c0_t-1", "c0_t-2") == ["c0_t-2", "c0_t-1", "c0_t0"]
    assert not notices
    assert taken_after_writing("c0_t2") == ["c0_t2"]
    assert "skipped a snapshot" in notices[0]
    with pytest.raises(scitool.ScitoolError, match="count channels"):
        taken_after_writing("c1_t2")


def test_a_file_is_not_taken_before_it_is_filled_and_counts_anew_when_rewritten(camera, monkeypatch):
    monkeypatch.setattr(arrivals_module, "_LISTING_SHARE", 1e9)
    meas, notices = camera[0], []
    arrivals = Arrivals(Path("camera"), Sensor(), [], {}, notices.append)

    def taken_after_writing(image, age):
        np.save("camera/live.npy", image)
        os.utime("camera/live.npy", (time.time() - age,) * 2)
        return sum(len(each.snapshots) for each in arrivals.poll())

    half = meas[0] * (np.arange(48) < 24)[:, None]
    assert [taken_after_writing(image, age) for image, age in ((0 * half, 5), (half, 4), (meas[0], 3))] == [0, 0, 1]
    assert taken_after_writing(meas[0], 2) == len(notices) == 0
    assert taken_after_writing(meas[1], 1) == len(notices) == 1
    assert taken_after_writing(half, 11) == 1
