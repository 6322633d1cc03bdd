"""Safe writing, also under the rules of Windows: the real ones there, and simulated ones on Linux."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from processes import IS_WINDOWS, files_limited_to
from scenes import capture, record

import scitool
from scitool.core.signals import END_SIGNALS
from scitool.io.outputs import check_outputs, staged, writing


@pytest.fixture
def truth():
    np.save("truth.npy", capture(16, (96, 96))[2])


def test_two_exports_to_one_name_cannot_both_succeed(cli, truth):
    with staged(Path("x.gif"), force=False) as (file,):
        file.write_text("first")
        assert "Another run is writing" in cli.run("export truth.npy -o x.gif").err
    assert Path("x.gif").read_text() == "first"
    with pytest.raises(scitool.ScitoolError, match="already exists"), staged(Path("y.gif"), force=False) as (file,):
        file.write_text("ours")
        Path("y.gif").write_text("theirs")
    assert Path("y.gif").read_text() == "theirs"


def test_what_a_killed_job_left_is_swept_and_what_a_live_one_holds_is_not(cli, truth):
    script = "import os, pathlib; from scitool.io.outputs import staged\n"
    script += "with staged(pathlib.Path('dead.gif'), force=False) as (file,): file.touch(); os._exit(9)"
    subprocess.run([sys.executable, "-c", script])
    for name in ("old", "recent"):  # As 0.1.0 made them, with no lock.
        Path(f".scitool-partial-{name}").mkdir()
    os.utime(".scitool-partial-old", (0, 0))
    assert len(list(Path().glob(".scitool-partial-*"))) == 3
    with staged(Path("live.gif"), force=False) as (file,):
        file.write_text("live")
        cli("export truth.npy -o x.png")
    assert sorted(map(str, Path().iterdir())) == [".scitool-partial-recent", "live.gif", "truth.npy", "x.png"]


@pytest.mark.parametrize(
    "line",
    [
        "export truth.npy -o x.gif",
        "export truth.npy -o x.mp4",
        "export truth.npy -o x.tif",
        "simulate truth.npy --format h5 -o x",
        "simulate truth.npy --format tif -o x",
    ],
)
def test_no_room_gives_one_plain_message_and_leaves_nothing(spawn, truth, line):
    process = spawn(line, **files_limited_to(3000))
    (said,) = process.communicate()[1].splitlines()
    assert "cannot be written: the file would be larger than this disk or account allows" in said
    assert [path.name for path in Path().rglob("*") if path.is_file()] == ["truth.npy"]


@pytest.mark.skipif(IS_WINDOWS or not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("line", ["info truth.npy --json", "--help"])
def test_no_room_for_standard_output(truth, line):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "scitool", *line.split()], stdout=full, stderr=subprocess.PIPE, text=True
        )
    (said,) = done.stderr.splitlines()
    assert (done.returncode, "Standard output cannot be written" in said) == (1, True)


@pytest.fixture
def windows_rules(monkeypatch):
    """No file that is open can be deleted or replaced."""
    if IS_WINDOWS:
        return
    if not Path("/proc/self/fd").is_dir():
        pytest.skip("needs /proc to list open files")

    def refusing(function):
        def call(*paths, **options):
            opened = {each.resolve() for each in Path("/proc/self/fd").iterdir()}
            if not options and any(Path(path).resolve() in opened for path in paths):
                raise PermissionError(13, "The file is being used by another process")
            return function(*paths, **options)

        return call

    for name in ("unlink", "replace", "rename"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))


@pytest.mark.parametrize("ending", ["tif", "h5", "mat"])
def test_nothing_that_is_open_is_deleted_and_an_open_result_costs_no_work(cli, long_capture, windows_rules, ending):
    run = f"reconstruct c.npz --method gap-tv --preview -o x.{ending} --force"
    cli(run)
    cli("reconstruct . --method gap-tv --force -o", f"x.{ending}")
    assert sorted(map(str, Path().iterdir())) == sorted(["c.npz", "x.mp4", f"x.{ending}"])
    with Path(f"x.{ending}").open("rb"):
        assert "open in another program" in cli.run(run).err
    assert "from snapshot 12" in cli(f"{run} --resume").err


def test_outputs_are_made_in_folders_with_the_usual_permissions():
    Path("usual").mkdir()
    with staged(Path("x.npy"), force=False) as (file,):
        assert {folder.stat().st_mode for folder in file.parents[:2]} == {Path("usual").stat().st_mode}
        file.touch()


def test_an_unwritable_folder_is_tried_once(monkeypatch):
    tries = []

    def refusing(*given):
        tries.append(given)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(os, "mkdir", refusing)
    with pytest.raises(scitool.ScitoolError, match="Permission denied"):
        check_outputs([Path("x.npy")], [], force=False)
    assert len(tries) == 1


@pytest.mark.skipif(not IS_WINDOWS, reason="only Windows has drive letters")
def test_a_missing_drive_is_named(cli, truth):
    drive = next(f"{letter}:" for letter in "QRSTUVW" if not Path(f"{letter}:/").exists())
    assert f"is on {drive}\\, which is not there" in cli.refuses(f"export truth.npy -o {drive}/x.gif")


def test_an_error_that_the_system_has_no_words_for_is_not_taken_for_a_full_disk():
    """Windows calls every code that it lacks, such as that of a used-up quota, an unknown error."""
    with pytest.raises(RuntimeError), writing(Path("x.h5")):
        raise RuntimeError("Unknown error")


def test_the_recorded_command_runs_as_it_stands_in_this_systems_shell(cli, long_capture):
    output = Path("my results", "x.npy")
    cli("reconstruct c.npz --method gap-tv --snapshots :1 -o", output)
    command = record(output)["command"]
    output.unlink()
    subprocess.run(f'"{sys.executable}" -m {command}', shell=True, check=True)
    assert output.exists()


def test_standard_output_that_goes_to_a_file_keeps_any_name(spawn):
    np.save("é实验.npy", np.ones((2, 8, 8)))
    with Path("said.txt").open("wb") as file:
        assert spawn("info é实验.npy", stdout=file).wait() == 0
    assert "é实验.npy" in Path("said.txt").read_text("utf-8")


@pytest.mark.parametrize("number", END_SIGNALS)
def test_a_command_that_is_asked_to_end_leaves_no_partial_file(truth, number):
    script = "import os, signal; from scitool.cli import main\n"
    script += f"os.fsync = lambda _: signal.raise_signal({number:d}); main()"
    done = subprocess.run([sys.executable, "-c", script, "export", "truth.npy", "-o", "x.gif"])
    assert (done.returncode, list(Path().iterdir())) == (128 + number, [Path("truth.npy")])


def test_a_reader_that_has_seen_enough_gets_no_traceback(spawn, truth):
    process = spawn("info truth.npy")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 1)


def test_wildcards_that_the_shell_left_are_expanded(cli):
    meas, mask, truth = capture()
    for name in ("run[a]10", "run[a]2"):
        np.savez(name, meas=meas, mask=mask, orig=truth)
    cli("reconstruct run[a]*.npz:meas --method gap-tv --no-preview")
    assert [line.split()[0] for line in cli("eval *.ti?").out.splitlines()[1:3]] == [
        "run[a]2.gap-tv.tif",
        "run[a]10.gap-tv.tif",
    ]
    assert "none*.npz does not exist" in cli.refuses("reconstruct none*.npz")
