"""Recordings whose images are in several files, or in more pages than a header counts."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scenes import capture, record

import scitool
from scitool.camera.profile import Sensor
from scitool.io.captures import open_capture
from scitool.io.profiles import load as load_profile
from scitool.workflows.watch.arrivals import Arrivals
from scitool.workflows.watch.picking import Picker

IMAGES = np.random.default_rng(0).integers(100, 4000, (3, 5, 12, 16), np.uint16) // 8 + np.arange(16, dtype="u2") * 200
RUN = "reconstruct --mask mask.npy --method gap-tv --no-align"


def ome_xml(layout, own=None, planes=""):
    """`layout` has, for each position, the file and the page of each time point."""
    images = ""
    for number, places in enumerate(layout):
        blocks = "".join(
            f'<TiffData FirstT="{time}" IFD="{page}" PlaneCount="1">'
            f'<UUID FileName="{name}">urn:{name}</UUID></TiffData>'
            for time, (name, page) in enumerate(places)
        )
        sizes = f'SizeX="16" SizeY="12" SizeC="1" SizeZ="1" SizeT="{len(places)}"'
        images += f'<Image ID="Image:{number}"><Pixels DimensionOrder="XYCZT" Type="uint16" {sizes}>{blocks}{planes}'
        images += "</Pixels></Image>"
    return wrapped(images, own)


def wrapped(content, own):
    identity = f' UUID="urn:{own}"' if own else ""
    return (
        f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"{identity}>{content}</OME>'
    )


def save_set(files, layout, described_in=None, **options):
    Path("set").mkdir()
    for name, images in files.items():
        xml = ome_xml(layout, name)
        if described_in not in (None, name):
            xml = wrapped(f'<BinaryOnly MetadataFile="{described_in}" UUID="urn:x"/>', name)
        tifffile.imwrite(f"set/{name}", images, description=xml, metadata=None, photometric="minisblack", **options)
    if described_in and described_in not in files:
        Path("set", described_in).write_text(ome_xml(layout, "companion"))


def save_split(**options):
    layout = [[("a.ome.tif", 0), ("a.ome.tif", 1), ("a.ome.tif", 2), ("a_1.ome.tif", 0), ("a_1.ome.tif", 1)]]
    save_set({"a.ome.tif": IMAGES[0, :3], "a_1.ome.tif": IMAGES[0, 3:]}, layout, **options)


def save_positions():
    names = [f"p{number}.ome.tif" for number in range(3)]
    save_set(dict(zip(names, IMAGES, strict=True)), [[(name, page) for page in range(5)] for name in names])


@pytest.mark.parametrize(
    "options", [{}, {"compression": "zlib"}, {"described_in": "a.ome.tif"}, {"described_in": "a.companion.ome"}]
)
def test_a_split_recording_is_whole_from_any_file_or_its_folder(options):
    save_split(**options)
    for name in ("set", "set/a.ome.tif", "set/a_1.ome.tif"):
        np.testing.assert_array_equal(scitool.load(name), IMAGES[0])


def test_a_set_is_solved_once_and_all_its_files_are_inputs(cli):
    save_split()
    np.save("mask.npy", capture(4, (12, 16))[1])
    for folder, inputs in (("one", "set"), ("two", "set/a.ome.tif set/a_1.ome.tif")):
        cli(f"{RUN} {inputs} -o {folder}/")
        (result,) = Path(folder).glob("*.tif")
        assert record(result)["shape"] == [20, 12, 16]
        assert list(record(result)["inputs"]["measurement"]["parts"]) == ["a_1.ome.tif"]
    assert "is an input" in cli.refuses(f"{RUN} set/a.ome.tif -o set/a_1.ome.tif --force")


def test_watch_takes_a_set_once():
    save_split()
    arrivals = Arrivals(Path("set"), Sensor(), [], Picker(Path("set"), {}), pytest.fail)
    assert [each.shot.index for each in arrivals.poll()] == list(range(5))


@pytest.mark.parametrize(("lost", "named"), [("a_1.ome.tif", "a.ome.tif"), ("a.ome.tif", "a_1.ome.tif")])
def test_a_missing_part_is_named(lost, named):
    save_split()
    Path("set", lost).unlink()
    for name in ("set", f"set/{named}"):
        with pytest.raises(scitool.ScitoolError, match=f"in {lost}, which is missing"):
            scitool.load(name)


def test_each_position_comes_from_its_own_file_even_when_an_earlier_one_is_gone():
    save_positions()
    with pytest.raises(scitool.ScitoolError, match="Pick one position"):
        scitool.load("set/p0.ome.tif")
    for position in range(3):
        np.testing.assert_array_equal(scitool.load("set/p0.ome.tif", select={"P": position}), IMAGES[position])
    Path("set/p0.ome.tif").unlink()
    np.testing.assert_array_equal(scitool.load("set/p2.ome.tif", select={"P": 1}), IMAGES[1])
    with pytest.raises(scitool.ScitoolError, match=r"p0\.ome\.tif, which is missing"):
        scitool.load("set/p2.ome.tif", select={"P": 0})


def micro_manager_page(offset, image, metadata, is_last):
    """Micro-Manager's directory has 13 entries, so the pixels start 162 bytes after it."""
    start, text = offset + 162, json.dumps(metadata).encode().ljust(64)
    end = start + image.nbytes + len(text)
    entries = [(256, 4, 1, 16), (257, 4, 1, 12), (258, 3, 1, 16), (259, 3, 1, 1), (262, 3, 1, 1), (273, 4, 1, start)]
    entries += [(274, 3, 1, 1), (277, 3, 1, 1), (278, 3, 1, 12), (279, 4, 1, image.nbytes), (284, 3, 1, 1)]
    entries += [(296, 3, 1, 3), (51123, 2, len(text), end - len(text))]
    directory = struct.pack("<H", 13) + b"".join(struct.pack("<HHII", *each) for each in entries)
    return directory + struct.pack("<I", 0 if is_last else end) + image.tobytes() + text


def save_ndtiff(folder, entries):
    """Each entry is a file's name, the axes, the image and its time."""
    Path(folder).mkdir(parents=True)
    index = b""
    for name in dict.fromkeys(entry[0] for entry in entries):
        data = struct.pack("<2sHI5I4s", b"II", 42, 32, 483729, 3, 3, 2355492, 4, b"{}  ")
        own = [entry for entry in entries if entry[0] == name]
        for number, (_, axes, image, time) in enumerate(own):
            start, key = len(data) + 162, json.dumps(axes).encode()
            data += micro_manager_page(len(data), image, {"ElapsedTime-ms": time}, number == len(own) - 1)
            index += struct.pack("<I", len(key)) + key + struct.pack("<I", len(name)) + name.encode()
            index += struct.pack("<IiiiiIii", start, 16, 12, 1, 0, start + image.nbytes, 64, 0)
        Path(folder, name).write_bytes(data)
    Path(folder, "NDTiff.index").write_bytes(index)


@pytest.mark.parametrize("inner", ["run", "run/Full resolution"])
def test_an_ndtiff_folder_gives_its_channels_gaps_and_times(inner):
    names = ["run_NDTiffStack.tif"] * 2 + ["run_NDTiffStack_1.tif"] * 3
    entries = [
        (names[time], {"time": time, "channel": colour}, IMAGES[number, time], 7 + 20 * time + number)
        for time in (0, 1, 2, 4)
        for number, colour in enumerate(["GFP", "RFP"])
    ]
    save_ndtiff(inner, entries)
    np.save("mask.npy", capture(4, (12, 16))[1])
    profile = load_profile(None).overridden(sensor={"select": {"C": 1}}, calibration={"mask": "mask.npy"})
    with pytest.warns(scitool.ScitoolWarning, match="lacks 1 of its"):
        opened = open_capture("run", profile).capture
    np.testing.assert_array_equal(opened.raw.read(), IMAGES[1, [0, 1, 2, 4]])
    assert [opened.timing.start_ms(number) for number in range(4)] == [0, 20, 40, 80]
    Path(inner, names[-1]).unlink()
    with pytest.raises(scitool.ScitoolError, match=r"NDTiffStack_1\.tif, which is missing"):
        scitool.load("run")


def test_a_micro_manager_stack_that_was_stopped_early_gives_the_images_that_it_has():
    summary = json.dumps({"MicroManagerVersion": "2", "Frames": 9, "Positions": 2, "Prefix": "run"}).encode().ljust(100)
    for position in range(2):
        start, size = 40 + len(summary) + 8 + 5 * 20, 162 + IMAGES[0, 0].nbytes + 64
        data = struct.pack("<2sH9I", b"II", 42, start, 54773648, 140, 483765892, 0, 99384722, 0, 2355492, 100) + summary
        data += struct.pack("<II", 3453623, 5)
        data += b"".join(struct.pack("<5I", 0, 0, time, position, start + time * size) for time in range(5))
        for time in range(5):
            data += micro_manager_page(len(data), IMAGES[position, time], {}, time == 4)
        Path(f"run_MMStack_Pos{position}.ome.tif").write_bytes(data)
    with pytest.warns(scitool.ScitoolWarning, match="only the first 5"):
        np.testing.assert_array_equal(scitool.load("run_MMStack_Pos0.ome.tif", select={"P": 1}), IMAGES[1])


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"metadata": None}])
@pytest.mark.parametrize("lengths", [(2, 2, 1), (1, 4), (3, 2)])
def test_a_tiff_that_was_appended_in_blocks_is_one_stack(lengths, options):
    meas = capture(snapshots=5)[0]
    for block in np.split(meas, np.cumsum(lengths)[:-1]):
        tifffile.imwrite("x.tif", block, append=True, photometric="minisblack", **options)
    np.testing.assert_array_equal(scitool.load("x.tif", "measurement"), meas)


def test_a_mask_that_was_appended_to_its_measurement_stays_apart():
    meas, mask, _ = capture(snapshots=5)
    for block in (mask, meas):
        tifffile.imwrite("x.tif", block, append=True)
    np.testing.assert_array_equal(scitool.load("x.tif", "measurement"), meas)
    np.testing.assert_array_equal(scitool.load("x.tif", "mask"), mask)


@pytest.mark.parametrize(
    "header",
    [
        "ImageJ=1.53\nimages=2\nframes=2\n",
        "ImageJ=1.53\nimages=3\nslices=3\n",
        "ImageJ=1.53\nimages=900\nframes=900\n",
        ome_xml([[("x.tif", 0), ("x.tif", 1)]], "x.tif"),
    ],
    ids=["too few", "too few slices", "too many", "OME"],
)
def test_pages_are_believed_over_a_header(header):
    with tifffile.TiffWriter("x.tif") as writer:
        for number, image in enumerate(IMAGES[0]):
            writer.write(image, description=None if number else header, metadata=None)
    with pytest.warns(scitool.ScitoolWarning, match="has 5 pages"):
        np.testing.assert_array_equal(scitool.load("x.tif"), IMAGES[0])


def test_a_short_header_keeps_its_channels():
    header = "ImageJ=1.53\nimages=4\nchannels=2\nframes=2\n"
    pages = IMAGES[:2].swapaxes(0, 1).reshape(10, 12, 16)
    tifffile.imwrite("x.tif", pages, description=header, metadata=None)
    with pytest.warns(scitool.ScitoolWarning, match="has 10 pages"):
        np.testing.assert_array_equal(scitool.load("x.tif", select={"C": 1}), IMAGES[1])


def test_named_channels_are_never_time():
    metadata = {"axes": "CYX", "Channel": {"Name": ["GFP", "RFP"]}}
    tifffile.imwrite("x.ome.tif", IMAGES[0, :2], metadata=metadata)
    with pytest.raises(scitool.ScitoolError, match=r"C \(channel, 2\)"):
        scitool.load("x.ome.tif", "measurement")
    np.testing.assert_array_equal(scitool.load("x.ome.tif", "measurement", select={"C": 1}), IMAGES[0, 1:2])
