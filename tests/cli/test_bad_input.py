import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from scenes import capture

import scitool
from scitool.camera import stack
from scitool.io import formats, records
from scitool.weights import checkpoint


@pytest.fixture
def files():
    meas, mask, _ = capture(4, (24, 32), snapshots=3)
    np.save("raw.npy", meas)
    np.save("mask.npy", mask)
    return meas, mask


@pytest.mark.parametrize("ending", ["mat", "h5", "tif", "npy", "npz", "png", "mp4"])
def test_missing_empty_and_text_files(cli, files, ending):
    run = f"reconstruct bad.{ending} --mask mask.npy --method gap-tv"
    assert f"bad.{ending} does not exist" in cli.refuses(run)
    Path(f"bad.{ending}").touch()
    assert f"bad.{ending} is empty" in cli.refuses(run)
    Path(f"bad.{ending}").write_text("1, 2, 3\n" * 50)
    assert f"bad.{ending} is cut off, damaged or not what its ending says" in cli.refuses(run)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--frames 5", "too few"),
        ("--roi 20,0,20,8", "outside"),
        ("--roi 1,2", "X,Y,W,H"),
        ("--snapshots 5:9", "selects none"),
        ("--snapshots one", "range"),
        ("--bayer RGB", "Bayer order"),
        ("--noise nan", "noise"),
        ("--weights x.pth", "no weights"),
        ("-o out.xyz", "ending"),
        ("-o raw.npy/out.tif", "cannot be written"),
        ("--profile nothing", "built-in"),
    ],
)
def test_bad_flags(cli, files, flags, message):
    assert message in cli.refuses(f"reconstruct raw.npy --mask mask.npy --method gap-tv {flags}")


def test_bad_masks(cli, files):
    _, mask = files
    for name, values, message in (
        ("zero", mask * 0, "all zero"),
        ("small", mask[:, :20], "20x32"),
        ("turned", mask.transpose(0, 2, 1), "transposed"),
        ("signed", mask * 2 - 1, "(mask + 1) / 2"),
        ("nan", np.where(mask, mask, np.nan), "NaN"),
    ):
        np.save(name, values)
        said = cli.refuses(f"reconstruct raw.npy --mask {name}.npy --method gap-tv")
        assert f"{name}.npy" in said
        assert message in said
    assert "--mask" in cli.refuses("reconstruct raw.npy")


def test_nan_in_a_late_snapshot_is_named_and_leaves_no_result(cli, files, monkeypatch):
    monkeypatch.setattr(stack, "_VALUES_PER_CHUNK", 1)
    meas = np.concatenate([files[0]] * 7)
    meas[19, 3, 4] = np.nan
    np.save("raw.npy", meas)
    stopped = cli.run("reconstruct raw.npy --mask mask.npy --method gap-tv")
    assert (stopped.code, "first in image 19 at row 3, column 4" in stopped.err) == (1, True)
    assert not list(Path().glob("raw.gap-tv.*"))


@pytest.mark.parametrize(
    "command", ["reconstruct huge.h5", "info huge.h5", "simulate huge.h5:meas", "export huge.h5 -o x.mp4"]
)
def test_a_file_past_the_limits_is_refused_from_its_header(cli, command):
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("meas", (200_000, 200_000), "f4", chunks=True)
        file.create_dataset("mask", (8, 200_000, 200_000), "f4", chunks=True)
    assert "limit" in cli.refuses(command)


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_loading_runs_no_code(cli, files):
    np.save("evil.npy", np.array([[Payload()] * 2] * 2))
    np.savez("evil.npz", meas=np.array([[Payload()] * 2] * 2))
    Path("evil.pth").write_bytes(pickle.dumps(Payload()))
    for arguments in ("evil.npy", "evil.npz", "raw.npy --weights evil.pth"):
        assert "evil" in cli.refuses(f"reconstruct {arguments} --mask mask.npy")
    assert not Path("ran").exists()


def damaged(data, rng):
    for cut in np.linspace(1, len(data) - 1, 12).astype(int):
        yield data[:cut]
    for place in [*rng.integers(min(400, len(data)), size=20), *rng.integers(len(data), size=8)]:
        yield data[:place] + rng.bytes(2) + data[place + 2 :]


@pytest.mark.parametrize(
    "name", ["own.mat", "own.h5", "own.tif", "own.npy", "own.npz", "zip.mat", "zip.tif", "x.png", "x.mp4"]
)
def test_a_cut_or_corrupt_file_gives_a_result_or_one_message(cli, files, name):
    meas = files[0]
    if name.startswith("own"):
        record = records.Record(kind="other", command="", shape=meas.shape)
        formats.write_frames(Path(name), "meas", meas.shape, [meas], record.text())
    elif name == "zip.mat":
        scipy.io.savemat(name, {"meas": meas}, do_compression=True)
    elif name == "zip.tif":
        tifffile.imwrite(name, meas, compression="zlib", photometric="minisblack")
    else:
        scitool.export(meas[:1], name)
    outcomes = set()
    for data in damaged(Path(name).read_bytes(), np.random.default_rng(0)):
        Path(name).write_bytes(data)
        for command in (f"reconstruct {name} --mask mask.npy --method gap-tv -o out.npy --force", f"info {name}"):
            result = cli.run(command)
            assert result.code == 0 or result.err.count("error: ") == 1
            outcomes.add(result.code)
    assert 1 in outcomes


def test_damaged_weights_never_load():
    original = checkpoint.shipped("unrolled-gray")
    tensors = checkpoint.load(original).tensors
    for data in damaged(original.read_bytes(), np.random.default_rng(0)):
        Path("w.safetensors").write_bytes(data)
        try:
            loaded = checkpoint.load(Path("w.safetensors")).tensors
        except scitool.ScitoolError as error:
            assert "w.safetensors" in str(error)
        else:  # Only the notes on its training were hit.
            assert all(np.array_equal(loaded[name], tensors[name]) for name in tensors)
