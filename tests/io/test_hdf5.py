"""HDF5 files that keep their images elsewhere, need a plug-in, or are open for writing."""

import subprocess
import sys
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest

import scitool
from scitool.io.discovery.source import Source, open_frames

IMAGES = np.random.default_rng(0).integers(1, 4000, (6, 12, 16), np.uint16)


def save_blocks():
    Path("run").mkdir()
    for number in (1, 2):
        with h5py.File(f"run/data_{number}.h5", "w") as file:
            file["data"] = IMAGES[3 * number - 3 : 3 * number]


def save_linked():
    with h5py.File("run/master.nxs", "w") as file:
        for number in (1, 2):
            file[f"entry/data/data_{number:06}"] = h5py.ExternalLink(f"data_{number}.h5", "data")
        file["entry/detector/pixel_mask"] = file["entry/detector/response"] = IMAGES[0] % 2


def save_virtual():
    layout = h5py.VirtualLayout(IMAGES.shape, IMAGES.dtype)
    for number in (1, 2):
        layout[3 * number - 3 : 3 * number] = h5py.VirtualSource(f"data_{number}.h5", "data", (3, 12, 16))
    with h5py.File("run/master.nxs", "w") as file:
        file.create_virtual_dataset("images", layout)
        file["also"] = h5py.SoftLink("/images")
        file["entry/itself"] = file["/"]


@pytest.mark.parametrize("save", [save_linked, save_virtual])
def test_images_in_other_files_are_followed_and_a_missing_one_is_named(cli, save):
    save_blocks()
    save()
    np.testing.assert_array_equal(scitool.load("run/master.nxs", "measurement"), IMAGES)
    with h5py.File("run/data_2.h5"):  # HDF5 would fail to open it a second time, and read zeros.
        np.testing.assert_array_equal(scitool.load("run/master.nxs", "measurement"), IMAGES)
    np.save("mask.npy", IMAGES[:4] % 2)
    cli("reconstruct run --mask mask.npy --method gap-tv --no-align -o out/")
    assert [path.name for path in Path("out").glob("*.tif")] == ["master.gap-tv.tif"]
    Path("run/data_2.h5").unlink()
    with pytest.raises(scitool.ScitoolError, match=r"data_2\.h5, which is missing"):
        scitool.load("run/master.nxs", "measurement")


def test_a_virtual_source_that_lacks_its_dataset_is_named():
    save_blocks()
    save_virtual()
    h5py.File("run/data_1.h5", "w").close()
    with pytest.raises(scitool.ScitoolError, match=r"data_1\.h5:data, which is missing"):
        scitool.load("run/master.nxs")


def test_nexus_says_which_array_is_the_measurement():
    with h5py.File("x.nxs", "w") as file:
        file["entry/data/counts"], file["entry/data/errors"] = IMAGES, IMAGES // 9
        file["entry/data"].attrs.update(NX_class="NXdata", signal="counts")
        file["entry/detector/data"] = file["entry/data/counts"]
    np.testing.assert_array_equal(scitool.load("x.nxs", "measurement"), IMAGES)


@pytest.mark.parametrize(("written", "message"), [([0, 1, 2], "only the first 3"), ([0, 2, 5], "lacks 3 .* 1, 3, 4")])
def test_images_that_were_never_written_are_not_zeros(written, message):
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("images", IMAGES.shape, IMAGES.dtype, chunks=(1, 12, 16))[written] = IMAGES[written]
    with pytest.warns(scitool.ScitoolWarning, match=message):
        np.testing.assert_array_equal(scitool.load("x.h5"), IMAGES[written])


def test_a_dataset_that_can_grow_sideways_is_whole():
    with h5py.File("x.h5", "w", libver="latest") as file:
        file.create_dataset("images", data=IMAGES, chunks=(1, 12, 16), maxshape=(6, None, 16))
    np.testing.assert_array_equal(scitool.load("x.h5"), IMAGES)


def test_compression_plug_ins_work_in_a_fresh_process():
    with h5py.File("x.h5", "w") as file:
        for name in ("Zstd", "Bitshuffle", "Blosc", "LZ4"):
            file.create_dataset(name, data=IMAGES // 500, **getattr(hdf5plugin, name)())
    script = (
        "import scitool; print(*(int(scitool.load('x.h5:' + n).sum()) for n in 'Zstd Bitshuffle Blosc LZ4'.split()))"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.split() == [str((IMAGES // 500).sum())] * 4


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_may_be_open_in_the_callers_h5py(mode):
    save_blocks()
    with h5py.File("run/data_1.h5", mode) as file:
        np.testing.assert_array_equal(scitool.load("run/data_1.h5"), IMAGES[:3])
        assert file["data"].shape == (3, 12, 16)
    h5py.File("run/data_1.h5", "w").close()  # Nothing of ours holds it open.


WRITER = """
import h5py, numpy as np
with h5py.File("x.h5", "w", libver="latest") as file:
    images = file.create_dataset("images", data=np.ones((2, 12, 16)), maxshape=(None, 12, 16), chunks=(1, 12, 16))
    file.flush()
    input("plain\\n")
    file.swmr_mode = True
    input("SWMR\\n")
    images.resize(3, 0)
    images[2] = 5
    images.flush()
    input("grown\\n")
"""


def test_a_file_that_is_being_written_is_read_in_swmr_mode_and_not_called_damaged():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WRITER], **pipes) as writer:

        def advance():
            print(file=writer.stdin, flush=True)
            writer.stdout.readline()

        writer.stdout.readline()
        with pytest.raises(scitool.ScitoolError, match="open for writing in another program"):
            scitool.load("x.h5")
        advance()
        earlier = open_frames("x.h5")
        advance()
        assert earlier.read().mean(axis=(1, 2)).tolist() == [1, 1]
        assert scitool.load("x.h5").mean(axis=(1, 2)).tolist() == [1, 1, 5]
        advance()


def save_second_block(written, length=3, **layout):
    with h5py.File("run/data_2.h5", "w") as file:
        data = file.create_dataset("data", (length, 12, 16), IMAGES.dtype, **layout)
        for number in written:
            data[number] = IMAGES[3 + number]


def assert_lacks(message, numbers, images=IMAGES):
    with pytest.warns(scitool.ScitoolWarning, match=message) as said:
        found = Source.open("run/master.nxs").find("measurement")
    np.testing.assert_array_equal(found.stack().read(), images[numbers])
    assert found.stored.exposure_numbers.tolist() == numbers
    assert not any("entry/data/data " in str(each.message) for each in said)


@pytest.mark.parametrize("save", [save_linked, save_virtual])
@pytest.mark.parametrize(("written", "chunks"), [([0, 2], (1, 12, 16)), ([], (1, 12, 16)), ([], None)])
def test_images_that_a_part_lacks_leave_a_gap_and_the_part_is_named(save, written, chunks):
    save_blocks()
    save()
    save_second_block(written, chunks=chunks)
    assert_lacks("data_2.h5 was not filled", [0, 1, 2, *(3 + each for each in written)])


def test_interleaved_virtual_sources_keep_their_places():
    save_blocks()
    save_second_block([0, 2], chunks=(1, 12, 16))
    layout = h5py.VirtualLayout(IMAGES.shape, IMAGES.dtype)
    for number in (1, 2):
        layout[number - 1 :: 2] = h5py.VirtualSource(f"data_{number}.h5", "data", (3, 12, 16))
    with h5py.File("run/master.nxs", "w") as file:
        file.create_virtual_dataset("images", layout)
    assert_lacks("lacks 1 of its 6 images: 3", [0, 1, 2, 4, 5], IMAGES[[0, 3, 1, 4, 2, 5]])


@pytest.mark.parametrize(
    ("parts", "length", "message", "numbers"),
    [
        ({1: 1, 2: 2, 3: 1}, 3, "data_2.h5 was not filled", [0, 1, 2, 3, 6, 7, 8]),
        ({1: 1, 2: 2, 3: 1}, 1, "data_000002 has 1 of the usual 3", [0, 1, 2, 3, 6, 7, 8]),
        ({1: 1, 3: 1}, 3, "data_000002 is not linked", [0, 1, 2, 6, 7, 8]),
    ],
)
def test_linked_blocks_after_a_hole_keep_their_numbers(parts, length, message, numbers):
    save_blocks()
    save_second_block([0], length, chunks=(1, 12, 16))
    with h5py.File("run/master.nxs", "w") as file:
        for number, part in parts.items():
            file[f"entry/data/data_{number:06}"] = h5py.ExternalLink(f"data_{part}.h5", "data")
    assert_lacks(message, numbers, np.concatenate([IMAGES, IMAGES]))


def test_a_short_virtual_source_is_named_and_a_dataset_with_no_image_is_refused():
    save_blocks()
    save_virtual()
    save_second_block([], 2)
    with pytest.raises(scitool.ScitoolError, match=r"data_2\.h5:data is 2.*does not fill its place"):
        scitool.load("run/master.nxs")
    with pytest.raises(scitool.ScitoolError, match="none was written"):
        scitool.load("run/data_2.h5", "measurement")
