"""Files of everyday formats that are easy to misread, and the TIFF files that Fiji expects."""

import io
import struct
from pathlib import Path

import av
import h5py
import hdf5storage
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tifffile
from PIL import Image
from scenes import capture, record

import scitool
from scitool.camera.pixel_formats import PIXEL_FORMATS
from scitool.io.photographs import open_photographs

RNG = np.random.default_rng(0)
GRAY = RNG.integers(0, 255, (20, 24), np.uint8)
HYPER = RNG.integers(0, 4000, (5, 3, 2, 20, 24), np.uint16)
RIG = "version = 1\n[sensor]\npixel_size_um = 2.5\n[coding]\nexposure_ms = 4\nperiod_ms = 10"


def save_shuffled_palette(name):
    order = RNG.permutation(256).astype(np.uint8)
    picture = Image.fromarray(np.argsort(order).astype(np.uint8)[GRAY]).convert("P")
    picture.putpalette(np.repeat(order, 3).tolist())
    picture.save(name)


@pytest.mark.parametrize(
    "save",
    [
        *(lambda name, mode=mode: Image.fromarray(GRAY).convert(mode).save(name) for mode in ("RGB", "RGBA", "LA")),
        lambda name: tifffile.imwrite(name, [GRAY] * 3, photometric="rgb", planarconfig="separate"),
        lambda name: tifffile.imwrite(name, [GRAY] * 3 + [GRAY * 0 + 255], photometric="rgb", planarconfig="separate"),
        lambda name: tifffile.imwrite(name, GRAY, imagej=True, colormap=RNG.integers(0, 65535, (3, 256), np.uint16)),
        save_shuffled_palette,
    ],
)
def test_a_gray_picture_in_any_tiff_is_one_picture(save):
    save("x.tif")
    for role in ("measurement", "frames"):
        np.testing.assert_array_equal(scitool.load("x.tif", role), [GRAY])


def test_unequal_channels_are_a_stack_only_when_planar():
    frames = HYPER[0, :, 0]
    tifffile.imwrite("planar.tif", frames, photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(scitool.load("planar.tif", "measurement"), frames)
    tifffile.imwrite("mixed.tif", np.moveaxis(frames, 0, -1), photometric="rgb")
    assert scitool.load("mixed.tif").shape == (1, 20, 24, 3)
    with pytest.raises(scitool.ScitoolError, match="is in colour"):
        scitool.load("mixed.tif", "measurement")
    tifffile.imwrite("pages.tif", np.stack([HYPER[:, 0, 0]] * 3, 1), photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(scitool.load("pages.tif", "measurement"), HYPER[:, 0, 0])


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True, "compression": "zlib"}])
def test_a_hyperstack_names_its_axes(options):
    tifffile.imwrite("x.tif", HYPER, metadata={"axes": "TZCYX"}, **options)
    with pytest.raises(scitool.ScitoolError, match=r"Z \(slice, 3\), C .* select=\{'Z': 0, 'C': 0\}"):
        scitool.load("x.tif")
    with pytest.raises(scitool.ScitoolError, match="slice, 3"):  # Three slices are no colours.
        scitool.load("x.tif", select={"C": 1})
    with pytest.raises(scitool.ScitoolError, match="from 0 to 1"):
        scitool.load("x.tif", select={"C": 2})
    np.testing.assert_array_equal(scitool.load("x.tif", select={"slice": 2, "c": 1}), HYPER[:, 2, 1])


def test_select_leaves_a_masks_only_axis_alone(cli):
    meas, mask, _ = capture(snapshots=2)
    tifffile.imwrite("raw.tif", np.stack([meas * 0, meas], 1), imagej=True, metadata={"axes": "TCYX"})
    tifffile.imwrite("mask.tif", mask, imagej=True, metadata={"axes": "CYX"})
    run = "reconstruct raw.tif --mask mask.tif --method gap-tv -o out.npy"
    assert "--select C=0" in cli.refuses(run)
    assert "no axis Z" in cli.refuses(f"{run} --select Z=1")
    cli(f"{run} --select c=1")
    np.testing.assert_array_equal(np.load("out.npy"), scitool.reconstruct(meas, mask, "gap-tv"))


def test_positions_and_unnamed_axes_can_be_selected():
    with tifffile.TiffWriter("x.ome.tif") as writer:
        for position in range(2):
            writer.write(HYPER[:, 0, position], metadata={"axes": "TYX"})
    np.save("x.npy", HYPER[:, 0])
    for name, axis in (("x.ome.tif", "position"), ("x.npy", 1)):
        np.testing.assert_array_equal(scitool.load(name, select={axis: 1}), HYPER[:, 0, 1])


def test_a_mat_file_may_hold_objects():
    def element(kind, data):
        return struct.pack("II", kind, len(data)) + data + bytes(-len(data) % 8)

    reference, arrays = io.BytesIO(), io.BytesIO()
    scipy.io.savemat(reference, {"r": np.uint32([[0xDD000000], [2], [1], [1], [1], [1]])})
    names = b"".join(element(1, text) for text in (b"when", b"MCOS", b"datetime"))
    opaque = element(14, element(6, struct.pack("II", 17, 0)) + names + reference.getvalue()[128:])
    scipy.io.savemat(arrays, {"meas": GRAY})
    Path("x.mat").write_bytes(arrays.getvalue()[:128] + opaque + arrays.getvalue()[128:])
    np.testing.assert_array_equal(scitool.load("x.mat", "measurement"), [GRAY])


@pytest.mark.parametrize("save", [scipy.io.savemat, hdf5storage.savemat])
def test_a_mask_may_be_a_cell_array(save):
    mask, cells, notes = capture()[1], np.empty((1, 8), object), np.array([["a", np.ones((2, 2))]], object)
    cells[0] = list(mask)
    save("x.mat", {"mask": cells, "notes": notes})
    np.testing.assert_array_equal(scitool.load("x.mat", "mask"), mask)


@pytest.mark.parametrize("save", [scipy.io.savemat, hdf5storage.savemat])
def test_a_matlab_movie_is_a_stack(save):
    frames, movie = HYPER[:, 0, 0].astype(np.uint8), np.empty((1, 5), [("cdata", object), ("colormap", object)])
    reversed_gray = np.tile(np.linspace(1, 0, 256)[:, None], 3)
    for name, palette in (("rgb.mat", None), ("indexed.mat", reversed_gray)):
        for number, frame in enumerate(frames):
            movie[0, number] = (np.dstack([frame] * 3), np.zeros((0, 0))) if palette is None else (255 - frame, palette)
        save(name, {"film": movie})
        np.testing.assert_array_equal(scitool.load(name, "measurement"), frames)


def test_sparse_matrices_are_read_in_both_mat_versions():
    mask, cells = capture()[1], np.empty((1, 8), object)
    cells[0] = [scipy.sparse.csc_array(each) for each in mask]
    scipy.io.savemat("old.mat", {"mask": cells, "one": cells[0, 0], "logical": cells[0, 0] > 0})
    hdf5storage.savemat("new.mat", {"note": "sparse"})
    with h5py.File("new.mat", "r+") as file:
        group = file.create_group("one")
        group.update(data=cells[0, 0].data, ir=cells[0, 0].indices.astype("u8"), jc=cells[0, 0].indptr.astype("u8"))
        group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(mask.shape[1]))
    np.testing.assert_array_equal(scitool.load("old.mat", "mask"), mask)
    for name in ("old.mat:one", "old.mat:logical", "new.mat"):
        np.testing.assert_array_equal(scitool.load(name, "mask"), mask[:1])


@pytest.mark.parametrize(("lowest", "highest"), [(0, 255), (16, 235)])
def test_an_untagged_video_is_full_range_if_any_frame_shows_it(lowest, highest):
    luma = RNG.integers(16, 236, (20, 16, 24), np.uint8)
    luma[-1, 0, :2] = lowest, highest
    with av.open("x.mkv", "w") as video:
        stream = video.add_stream("ffv1", 25, width=24, height=16, pix_fmt="yuv420p")
        for picture in luma:
            planes = np.vstack([picture, np.full((8, 24), 128, np.uint8)])
            video.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        video.mux(stream.encode())
    expected = (luma - float(lowest)) * 255 / (highest - lowest)
    np.testing.assert_allclose(scitool.load("x.mkv", "measurement"), expected, atol=2 * bool(lowest))


def test_a_12_bit_pgm_keeps_its_values():
    Path("x.pgm").write_bytes(b"P5 24 20 4095\n" + HYPER[0, 0, 0].astype(">u2").tobytes())
    np.testing.assert_array_equal(scitool.load("x.pgm")[0], HYPER[0, 0, 0])


@pytest.mark.parametrize(("layout", "shape"), [("gray10le", (20, 24)), ("gbrp10le", (20, 24, 3))])
def test_10_bit_video_keeps_its_values(layout, shape):
    picture = RNG.integers(0, 1024, shape, np.uint16)
    with av.open("x.mkv", "w") as video:
        stream = video.add_stream("ffv1", 25, width=24, height=20, pix_fmt=layout)
        video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format=layout)) + stream.encode())
    np.testing.assert_array_equal(scitool.load("x.mkv"), [picture])


def test_a_phones_rotation_applies_to_photographs_only():
    scitool.export(np.tile(np.linspace(0, 255, 32), (2, 16, 1)), "x.mp4")
    data = bytearray(Path("x.mp4").read_bytes())
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, 0, 2**16, 0, -(2**16), 0)  # Shown turned clockwise.
    Path("x.mp4").write_bytes(data)
    stored = scitool.load("x.mp4")
    assert stored.shape == (2, 16, 32, 3)
    np.testing.assert_array_equal(open_photographs("x.mp4").stack.read(), np.rot90(stored, -1, (1, 2)))


def test_mono10packed():
    packing = PIXEL_FORMATS["bayerrg10packed"]
    assert packing.unpack(np.uint8([0xAB, 0x21, 0xEF]), 2).tolist() == [0x2AD, 0x3BE]
    assert packing.pack(np.array([0x2AD, 0x3BE])) == bytes([0xAB, 0x21, 0xEF])
    assert PIXEL_FORMATS["mono14"].max_value == 16383


@pytest.mark.parametrize("bayer", ["", "--bayer RGGB"])
def test_tiff_results_carry_their_record_times_and_pixel_size(cli, bayer):
    Path("rig.toml").write_text(RIG)
    cli(f"simulate --size 32x24 --snapshots 2 --profile rig.toml {bayer}")
    run = "reconstruct raw.mat --mask mask.mat --method gap-tv -o"
    assert ("Fiji" in cli(run, "plain.tif").out) == bool(bayer)
    assert "Fiji" not in cli(run, "x.ome.tif").out
    cli("export plain.tif -o fiji.tif")
    for name in ("x.ome.tif", "fiji.tif"):
        np.testing.assert_array_equal(scitool.load(name), scitool.load("plain.tif"))
    assert record("x.ome.tif")["method"] == "gap-tv"
    with tifffile.TiffFile("x.ome.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert file.series[0].axes == ("TCYX" if bayer else "TYX")
    assert (pixels["PhysicalSizeX"], pixels["TimeIncrement"], pixels["Plane"][-1]["DeltaT"]) == (2.5, 0.0005, 0.01375)
    with tifffile.TiffFile("fiji.tif" if bayer else "plain.tif") as file:
        assert (file.imagej_metadata["finterval"], file.imagej_metadata["unit"]) == (0.0005, "um")
        assert file.pages.first.resolution == pytest.approx((0.4, 0.4))
