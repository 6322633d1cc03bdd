"""The real command against the ways in which cameras' programs save their files."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from joining import make_methods_join
from processes import IS_WINDOWS, press_ctrl_c, when_closed
from scenes import capture, psnr, record

import scitool
from scitool.camera.masks import seeded_mask
from scitool.io import formats
from scitool.io.records import Record
from scitool.pipeline.live import LiveSolver
from scitool.workflows import page
from scitool.workflows.watch import arrivals

WATCH = "watch camera --method gap-tv --no-browser --port 0"
FIXED = "--peak 255 --noise 0"  # With these, a steady rig gives exactly the frames of `reconstruct`.
SAVE = f"{WATCH} {FIXED} -o out.npy"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    for name, seconds in (("_PATIENCE", 0.3), ("_GAP", 0.05), ("_RETRY", 0.05)):
        monkeypatch.setattr(arrivals, f"{name}_SECONDS", seconds)
    Path("camera").mkdir()


@pytest.fixture
def shots():
    """Twelve snapshots, whose mask is in the camera's folder."""
    meas, mask, _ = capture(snapshots=12)
    np.save("camera/mask.npy", mask)
    return meas


def save(images, numbers, name="camera/f{}.tif"):
    for number in numbers:
        (np.save if name.endswith(".npy") else tifffile.imwrite)(name.format(number), images[number])


def assert_saved(images, path="out.npy"):
    expected = scitool.reconstruct(images, np.load("camera/mask.npy"), "gap-tv", peak=255, noise=0)
    np.testing.assert_array_equal(scitool.load(path), expected)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Page:
    """What a user sees of a running `watch`, and their Ctrl-C."""

    address = None

    def state(self):
        wait_for(lambda: self.address)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.address}api/live") as response:
            return json.load(response)

    def has(self, count):
        wait_for(lambda: self.state()["arrived"] >= count)

    def says(self, text):
        wait_for(lambda: any(text in each for each in self.state()["notices"]))

    def press_ctrl_c(self):
        signal.raise_signal(signal.SIGINT)


@pytest.fixture
def during(cli, monkeypatch):
    """Runs a command, and a function of its page beside it. Ctrl-C is pressed when that returns, if need be."""
    serving = page.serving

    def run(line, act):
        shown, ended = Page(), threading.Event()

        @contextmanager
        def noting_address(*arguments):
            with serving(*arguments) as shown.address:
                yield shown.address

        def beside():
            try:
                shown.state()
                time.sleep(0.05)
                act(shown)
            finally:
                if not ended.wait(60 if "--stop-after" in line and not sys.exception() else 0):
                    shown.press_ctrl_c()

        monkeypatch.setattr(page, "serving", noting_address)
        with ThreadPoolExecutor(1) as pool:
            acting = pool.submit(beside)
            result = cli.run(line)
            ended.set()
            acting.result()
        return result

    return run


@pytest.mark.parametrize("named", ["", "--mask camera/mask.mat"])
def test_it_waits_for_the_mask_of_a_simulation_that_starts_later(cli, during, named):
    rig = "--frames 4 --sequence-length 6"
    cli(f"simulate --size 48x40 --snapshots 5 {rig}")
    assert "5 snapshots" in cli(f"simulate --size 48x40 --snapshots 5 {rig} --live --rate 1000 -o played").out

    def act(shown):
        for path in sorted(Path("played").glob("snapshot*")):
            shutil.copy(path, "camera")
        shown.says("Waiting")
        Path("camera/mask.mat").write_bytes(Path("played/mask.mat").read_bytes()[:200])
        shown.says("mask.mat is cut off")
        shutil.copy("played/mask.mat", "camera")

    assert during(f"{WATCH} {rig} {named} -o out.npy --stop-after 5", act).code == 0
    assert psnr(np.load("out.npy"), scitool.load("truth.mat")) > 25
    assert cli(f"{WATCH} {rig} --stop-after 5").code == 0
    assert "not a folder" in cli.refuses("watch nowhere")


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_finishes_the_queue_and_a_second_keeps_it_for_a_resume(cli, during, shots, monkeypatch, presses):
    advance, pressed = LiveSolver.advance, threading.Event()

    def behind(solver, capture, is_complete):
        pressed.wait(60)
        if is_complete and presses == 2:
            signal.raise_signal(signal.SIGINT)
        return advance(solver, capture, is_complete) if is_complete or solver.seen == 0 else []

    def act(shown):
        shown.has(12)
        shown.press_ctrl_c()
        pressed.set()

    save(shots, range(12))
    with monkeypatch.context() as patch:
        patch.setattr(LiveSolver, "advance", behind)
        result = during(f"{SAVE} --stop-after 99", act)
    assert "Finishing the last" in result.err
    if presses == 2:
        assert result.code != 0
        assert "of 12 snapshots left to solve" in result.err
        assert "--resume" in result.err
        for number in range(11):  # Our own copies are enough.
            when_closed(Path(f"camera/f{number}.tif").unlink)
        cli(f"{SAVE} --resume --stop-after 12")
    assert_saved(shots)


def test_a_kill_loses_nothing(cli, shots, serve):
    shown = Page()
    process, shown.address = serve(f"watch camera --method gap-tv {FIXED} -o out.h5")
    np.save("camera/a.npy", shots[:9])
    wait_for(lambda: shown.state()["saved"] == 9)
    process.kill()
    process.wait()
    np.save("camera/b.npy", shots[9:])
    cli(f"{WATCH} {FIXED} -o out.h5 --resume --stop-after 12")
    assert_saved(shots, "out.h5")


@pytest.mark.parametrize(("lost", "fault"), [(1, "missing"), (9, "missing"), (0, "cut"), (9, "cut")])
def test_a_lost_file_costs_only_itself_and_is_named(cli, lost, fault):
    _, patterns, truth = capture(frames=12, snapshots=4)
    np.save("camera/mask.npy", patterns)
    Path("rig.toml").write_text("version = 1\n[coding]\nframes = 4\nsequence_length = 12\nexposure_ms = 4.0\n")
    scenes, kept = np.split(truth, 12), [n for n in range(12) if n != lost]
    save([scitool.simulate(each, patterns[4 * n % 12 :][:4]) for n, each in enumerate(scenes)], kept)
    if fault == "cut":
        Path(f"camera/f{lost}.tif").write_bytes(Path("camera/f5.tif").read_bytes()[:5000])
    said = cli(f"{WATCH} --profile rig.toml -o out.npy --stop-after 11").err
    assert (f"f{lost}.tif is cut off" if fault == "cut" else f"1 between f{lost - 1}.tif and f{lost + 1}.tif") in said
    assert min(psnr(frames, scenes[n]) for frames, n in zip(np.split(np.load("out.npy"), 11), kept, strict=True)) > 24
    assert record("out.npy")["frame_times_ms"][::4] == [4 * n + 0.5 for n in kept]


def test_a_mask_that_moves_is_followed_alike_whenever_the_files_come(cli, during):
    steady, mask, truth = capture(snapshots=40, noise=1)
    meas = np.concatenate([steady[:20], scitool.simulate(truth, np.roll(mask, 1, 2), noise=1)[20:]])
    np.save("camera/mask.npy", mask)

    def act(shown):
        for start in range(0, 40, 7):
            save(meas, range(start, min(start + 7, 40)))
            wait_for(lambda start=start: start > 30 or shown.state()["saved"] == start + 7)

    during(f"{WATCH} -o live.npy --stop-after 40", act)
    assert "warning" not in cli(f"{WATCH} -o out.npy --stop-after 40").err
    np.testing.assert_array_equal(np.load("out.npy"), np.load("live.npy"))
    assert [each["snapshots"] for each in record("out.npy")["stretches"]] == [[0, 20], [20, 40]]
    best = scitool.reconstruct(steady, mask, "gap-tv")
    for part in np.split(np.arange(320), 40):
        assert psnr(np.load("out.npy")[part], truth[part]) > psnr(best[part], truth[part]) - 1.5


@pytest.mark.parametrize(("kind", "count"), [("foreign", 5), ("dark", 5), ("dark", 10), ("zero", 5)])
def test_it_recovers_at_once_from_bad_first_snapshots(during, kind, count):
    _, mask, truth = capture(snapshots=8, size=(64, 64))
    good = scitool.simulate(truth, np.roll(mask, 1, 1), noise=1)
    bad = {
        "foreign": scitool.simulate(truth, seeded_mask("binary", mask.shape, 9)),
        "dark": np.random.default_rng(0).normal(0, 1, (10, 64, 64)),
        "zero": 0 * good,
    }[kind][:count]
    np.save("camera/mask.npy", mask)
    meas = np.concatenate([bad, good]).astype(np.float32)

    def act(shown):
        save(meas, range(count))
        if kind == "foreign":
            shown.says("foreign")
        save(meas, range(count, len(meas)))
        wait_for(lambda: (shown.state()["newest"] or {}).get("number") == len(meas) - 1)
        if kind == "foreign":
            wait_for(lambda: not shown.state()["notices"])

    result = during(f"{WATCH} -o out.npy", act)
    assert ("is about snapshots 0 to 4" in result.err) == (kind == "foreign")
    np.testing.assert_array_equal(np.load("out.npy")[8 * count :], scitool.reconstruct(good, mask, "gap-tv"))


@pytest.mark.parametrize(("ending", "mode"), [("tif", "wb"), ("npy", "r+b")])
def test_a_name_that_is_rewritten_all_the_time_gives_only_whole_shots(serve, shots, ending, mode):
    images = np.concatenate([shots + n for n in range(8)])
    save(images, range(len(images)), f"{{}}.{ending}")
    live, shown = Path(f"camera/live.{ending}"), Page()
    shutil.copy(f"0.{ending}", live)
    process, shown.address = serve(f"watch camera --method gap-tv {FIXED} -o out.npy")
    shown.has(1)
    for number in range(1, len(images)):
        data = Path(f"{number}.{ending}").read_bytes()
        with live.open(mode, buffering=0) as file:
            file.write(data[:6000])
            time.sleep(0.001)
            file.write(data[6000:])
        time.sleep(0.019)
    press_ctrl_c(process)
    assert process.wait(60) == 0
    whole = {hashlib.sha256(each.tobytes()).hexdigest()[:16]: n for n, each in enumerate(images)}
    taken = [whole[shot[3]] for shot in record("out.npy")["watched"]["shots"]]
    assert taken == sorted(set(taken))
    assert taken[-1] == len(images) - 1
    assert_saved(images[taken])


@pytest.mark.skipif(not IS_WINDOWS, reason="only Windows refuses to delete an open file")
@pytest.mark.parametrize("ending", ["tif", "npy", "h5", "mat"])
def test_no_file_stays_open_once_it_is_taken(during, shots, ending):
    """The camera's software could not move or delete one that did."""

    def act(shown):
        for number in range(3):
            made = Record(kind="other", command="", shape=shots[:1].shape)
            formats.write_frames(Path(f"next.{ending}"), "meas", made.shape, [shots[number][None]], made.text())
            Path(f"next.{ending}").rename(f"camera/f{number}.{ending}")
        shown.has(3)
        wait_for(lambda: shown.state()["saved"] == 3)
        for path in list(Path("camera").glob("f*")):
            when_closed(path.unlink)

    assert during(SAVE, act).code == 0
    assert_saved(shots[:3])


def test_a_torn_image_that_looked_whole_is_replaced_once_it_is(during, shots):
    def overwrite(image):
        np.save("next.npy", image)
        when_closed(Path("next.npy").replace, "camera/live.npy")

    def act(shown):
        for count, image in enumerate([shots[0], shots[1], np.vstack([shots[3][:24], shots[2][24:]])], 1):
            overwrite(image)
            shown.has(count)
        overwrite(shots[3])

    during(SAVE, act)
    assert_saved(shots[[0, 1, 3]])


def test_a_ring_of_names_gives_each_shot_once_and_counts_those_missed(during, shots, monkeypatch):
    poll, looking = arrivals.Arrivals.poll, threading.Lock()

    def locked_poll(*arguments):
        with looking:
            yield from poll(*arguments)

    def act(shown):
        for count, burst in ((3, [0, 1, 2]), (5, [3, 4]), (8, [5, 6, 7, 8]), (11, [9, 10, 11])):
            with looking:
                for number in burst:
                    tifffile.imwrite(f"camera/ring{number % 3}.tif", shots[number])
                    when_closed(os.utime, f"camera/ring{number % 3}.tif", (number, number))
            if count < 11:
                shown.has(count)

    monkeypatch.setattr(arrivals.Arrivals, "poll", locked_poll)
    assert "1 of the camera's snapshots were missed" in during(f"{SAVE} --stop-after 11", act).err
    assert_saved(np.delete(shots, 5, 0))
    assert record("out.npy")["exposure_numbers"] == [0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 11]


@pytest.mark.parametrize("name", ["tmp.tif", "current.tif"])
def test_a_file_that_is_renamed_counts_once(cli, during, shots, name):
    def act(shown):
        for number in range(4):
            tifffile.imwrite(f"camera/{name}", shots[number])
            shown.has(max(number, name != "tmp.tif"))
            time.sleep(0.08)
            when_closed(Path(f"camera/{name}").rename, f"camera/f{number}.tif")

    assert "missed" not in during(SAVE, act).err
    assert record("out.npy")["watched"]["files"] == {f"f{number}.tif": 1 for number in range(4)}
    save(shots, [4])
    cli(f"{SAVE} --resume --stop-after 5")
    assert_saved(shots[:5])


@pytest.mark.parametrize("clock", [-60, 0, 60])
def test_preallocated_files_are_waited_for_whatever_their_clock_says(during, shots, clock):
    def act(_):
        paths = [f"camera/f{number}.npy" for number in range(3)]
        for path in paths:
            np.lib.format.open_memmap(path, "w+", np.float32, shots[0].shape)
        for path, image in zip(paths, shots, strict=False):
            for rows in (slice(0), slice(24), slice(47), slice(48)):
                np.load(path, "r+")[rows] = image[rows]  # Windows sets the time only of a closed file.
                when_closed(os.utime, path, (time.time() + clock,) * 2)
                time.sleep(0.04)

    during(f"{SAVE} --stop-after 3", act)
    assert_saved(shots[:3])


def test_a_preallocated_stack_is_taken_as_it_fills(during, shots):
    def act(shown):
        stack = np.lib.format.open_memmap("camera/run.npy", "w+", np.float32, shots.shape)
        for number in range(5):
            stack[number] = shots[number]
            shown.has(number + 1)

    assert "ends in zeros" in during(SAVE, act).err
    assert_saved(shots[:5])


GROW = """
import sys, h5py, numpy as np
images, is_swmr = np.load("shots.npy"), sys.argv[1] == "swmr"
file = h5py.File("camera/run.h5", "w", libver="latest" if is_swmr else None)
data = file.create_dataset("meas", (0, 48, 64), "f4", maxshape=(None, 48, 64), chunks=(1, 48, 64))
if is_swmr:
    file.swmr_mode = True
for number, _ in enumerate(sys.stdin):
    if sys.argv[1] == "reopened":
        file.close()
        file = h5py.File("camera/run.h5", "a")
        data = file["meas"]
    data.resize(number + 1, 0)
    data[number] = images[number]
    file.flush()
"""


@pytest.mark.parametrize("way", ["plain", "reopened", "swmr"])
def test_a_growing_hdf5_file_is_taken_whole(during, shots, way):
    np.save("shots.npy", shots)

    def act(shown):
        with subprocess.Popen([sys.executable, "-c", GROW, way], stdin=subprocess.PIPE, bufsize=0) as writer:
            for count in range(1, 6):
                writer.stdin.write(b"\n")
                shown.has(count)

    assert "could not be taken" not in during(SAVE, act).err
    assert_saved(shots[:5])


def test_a_skipped_file_that_is_saved_again_takes_its_own_place(during, shots, monkeypatch):
    make_methods_join(monkeypatch)
    save(shots, [n for n in range(12) if n != 6])
    Path("camera/f6.tif").write_bytes(b"II*\0")

    def act(shown):
        shown.says("f6.tif")
        wait_for(lambda: shown.state()["saved"] == 11)
        save(shots, [6])
        shown.has(12)
        wait_for(lambda: not shown.state()["notices"])

    assert "missed" not in during(SAVE, act).err
    assert_saved(shots)


def test_photron_pixels_are_taken_once_their_header_comes(during, shots):
    pytest.importorskip("pyMRAW")
    images = shots[:4].round()
    header = (
        "#Camera Information Header\nRecord Rate(fps) : 1000\nShutter Speed(s) : 1/1000\nTotal Frame : 2\n"
        "Original Total Frame : 2\nImage Width : 64\nImage Height : 48\nColor Bit : 16\nFile Format : MRaw\n"
        "EffectiveBit Depth : 16\nEffectiveBit Side : Lower\n\n"
    )

    def act(shown):
        images[:2].astype("<u2").tofile("camera/a1.mraw")
        shown.says("a1.cihx")
        images[2:].astype("<u2").tofile("camera/a2.mraw")
        Path("camera/a2.cih").write_text(header)
        shown.has(2)
        Path("camera/a1.cih").write_text(header)

    during(f"{SAVE} --stop-after 4", act)
    assert_saved(images)


@pytest.mark.parametrize("joins", [False, True])
def test_resumed_runs_give_the_frames_of_one_run_and_of_reconstruct(cli, monkeypatch, joins):
    if joins:
        make_methods_join(monkeypatch)
    meas, mask, _ = capture(snapshots=22, noise=2)
    np.save("camera/mask.npy", mask)
    save(meas, range(8, 11))
    np.save("camera/f7.npy", meas[:8])
    np.save("camera/f11.npy", meas[11:])
    cli(f"{WATCH} -o whole.npy --stop-after 22")
    for count in (2, 17, 22):
        cli(f"{WATCH} -o parts.tif --resume --stop-after {count}")
    np.testing.assert_array_equal(scitool.load("parts.tif"), np.load("whole.npy"))
    for key in ("stretches", "relative_residual", "watched"):
        whole, parts = (record(name)[key] for name in ("whole.npy", "parts.tif"))
        assert whole == parts or whole | {"outputs": []} == parts | {"outputs": []}
    for count in (1, 5, 9, 22):
        cli(f"{SAVE} --force --stop-after {count}")
        assert_saved(meas[:count])
    assert not list(Path().glob(".*"))


def test_a_resume_goes_on_after_the_earlier_files_were_moved_away(cli, shots):
    save(shots, range(5))
    cli(f"{SAVE} --stop-after 5")
    for number in range(5):
        Path(f"camera/f{number}.tif").unlink()
    save(shots, range(5, 12))
    cli(f"{SAVE} --resume --stop-after 12")
    assert_saved(shots)
    assert [each["snapshots"] for each in record("out.npy")["stretches"]] == [[0, 5], [5, 12]]


def test_a_resume_refuses_other_captures_settings_and_files(cli, shots):
    save(shots, range(3))
    cli(f"{SAVE} --stop-after 2 --positions own.csv")
    assert "--resume" in cli.refuses(SAVE)
    assert "other settings" in cli.refuses(f"{SAVE} --resume --iterations 3")
    shutil.copytree("camera", "other")
    save(shots[5:], range(3), "other/f{}.tif")
    assert "mix two captures" in cli.refuses(f"{SAVE} --resume --stop-after 3".replace("camera", "other"))
    for name, flag in (("old.csv", "--positions old.csv"), ("out.mp4", "--preview")):
        Path(name).write_text("precious")
        assert f"{name} already exists" in cli.refuses(f"{SAVE} --resume --stop-after 3 {flag}")
    Path("camera").rename("moved")
    cli(f"{SAVE} --resume --stop-after 3 --positions own.csv".replace("camera", "moved"))
    assert len(np.load("out.npy")) == 24


@pytest.mark.parametrize("good", [0, 2])
def test_files_that_cannot_be_taken_are_explained_on_the_page_and_at_the_exit(during, shots, good):
    save(shots, range(good))
    if good:
        save(shots[:, :40], [2, 3])
    else:
        Path("camera/f0.tif").write_bytes(b"II*\0\x08" + bytes(9000))  # Its writer fills in the header last.
    cause = "f2.tif has images of 40" if good else "f0.tif is cut off"
    result = during(SAVE, lambda shown: shown.says(cause))
    assert cause in result.err.splitlines()[-1]
    assert (result.code == 0) == Path("out.npy").exists() == bool(good)
    assert not good or list(record("out.npy")["watched"]["unread"]) == ["f2.tif", "f3.tif"]


@pytest.mark.parametrize("ending", ["npy", "tif"])
def test_the_record_holds_the_hash_of_the_files(cli, shots, ending):
    save(shots, [9, 10], f"camera/f{{}}.{ending}")
    cli(f"{SAVE} --stop-after 2")
    data = b"".join(Path(f"camera/f{number}.{ending}").read_bytes() for number in (9, 10))
    assert record("out.npy")["inputs"]["measurement"]["sha256"] == hashlib.sha256(data).hexdigest()


def test_signed_numbers_give_the_order_and_channels_are_refused(cli, shots):
    for number, name in enumerate(["c0_t-2", "c0_t-1", "c0_t0", "c0_t2"]):
        np.save(f"camera/{name}.npy", shots[number])
    cli(f"{SAVE} --stop-after 4")
    assert_saved(shots[:4])
    assert record("out.npy")["exposure_numbers"] == [0, 1, 2, 4]
    np.save("camera/c1_t2.npy", shots[5])
    assert "count channels" in cli.refuses(WATCH)


@pytest.mark.parametrize(
    ("numbers", "doubt"),
    [([0, 1, *range(3, 23, 2)], ""), ([0, 2, 5, 7], "may be time stamps"), ([*range(0, 22, 2), 21], "not counted")],
)
def test_several_gaps_are_counted_or_the_doubt_is_named(cli, shots, numbers, doubt):
    for image, number in zip(shots, numbers, strict=False):
        np.save(f"camera/f{number}.npy", image)
    assert doubt in cli(f"{SAVE} --stop-after {len(numbers)}").err
    assert doubt or record("out.npy")["exposure_numbers"] == numbers


@pytest.mark.parametrize("channel", [0, 1])
def test_a_channel_is_picked_by_name_as_it_comes_and_on_a_resume(cli, during, shots, channel):
    def save_times(times):
        for number in times:
            for each in range(2):
                tifffile.imwrite(f"camera/t{number}_c{each}.tif", shots[number + 6 * each])
                time.sleep(0.03)

    assert during(f"{SAVE} --select C={channel} --stop-after 3", lambda _: save_times(range(3))).code == 0
    save_times([4])
    cli(f"{SAVE} --select C={channel} --stop-after 4 --resume")
    assert_saved(shots[6 * channel :][[0, 1, 2, 4]])
    assert record("out.npy")["exposure_numbers"] == [0, 1, 2, 4]
    assert "from 0 to 1" in cli.refuses(f"{WATCH} --select C=2")


def test_a_second_channel_ends_the_run_with_advice_that_works(cli, during, shots):
    def act(shown):
        save(shots, [0], "camera/t0_c{}.tif")
        shown.has(1)
        save(shots, [1], "camera/t0_c{}.tif")

    said = during(f"{SAVE} --stop-after 2", act).err
    assert "--select C=0, and with --force" in said
    assert "--resume" not in said
    save(shots, [0, 1], "camera/t1_c{}.tif")
    cli(f"{SAVE} --stop-after 2 --select C=0 --force")
    assert_saved(shots[[0, 0]])


def test_a_video_is_named(during):
    Path("camera/a1.mkv").write_bytes(b"video")
    assert "a1.mkv is a video" in during(SAVE, lambda shown: shown.says("a1.mkv")).err.splitlines()[-1]


def test_spare_room_in_a_file_gets_no_warning_and_the_result_is_reported(cli, shots):
    with h5py.File("camera/run.h5", "w") as file:
        file.create_dataset("meas", shots.shape, "f4", chunks=(1, 48, 64))[:5] = shots[:5]
    result = cli(f"{SAVE} --stop-after 5")
    assert "has room" not in result.err
    assert "wrote out.npy" in result.out


def test_a_mask_that_stops_fitting_is_warned_of_once_with_its_snapshots(cli):
    meas, mask, truth = capture(snapshots=20)
    np.save("camera/mask.npy", mask)
    meas[10:] = scitool.simulate(truth, np.random.default_rng(9).random(mask.shape).round())[10:]
    np.save("camera/all.npy", meas)
    said = cli(f"{SAVE} --no-align --stop-after 20").err
    assert said.count("The mask does not fit the measurement") == 1
    assert "is about snapshots 10 to 19" in said
