from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
import pytest
import tifffile
from PIL import Image
from scenes import capture

import scitool


@pytest.fixture
def truth():
    frames = capture(6, (45, 61), bayer="RGGB")[2]
    np.save("x.npy", frames)
    return frames


def test_mp4_is_plain_h264_and_odd_sides_gain_a_pixel(cli, truth):
    cli("export x.npy -o x.mp4 --fps 12 --range 0,255")
    with av.open("x.mp4") as movie:
        stream = movie.streams.video[0]
        assert (stream.codec_context.name, stream.format.name, stream.average_rate) == ("h264", "yuv420p", 12)
    shown = scitool.load("x.mp4")
    assert shown.shape == (6, 46, 62, 3)
    assert np.abs(shown[:, :45, :61] - truth).mean() < 8


def test_gif_loops_through_every_frame(cli, truth):
    cli("export x.npy -o x.gif --range 0,255")
    with Image.open("x.gif") as gif:
        assert (gif.n_frames, gif.info["duration"], gif.info["loop"]) == (6, 100, 0)
        gif.seek(5)
        assert np.abs(np.asarray(gif.convert("RGB")) - truth[5]).mean() < 4


def test_imagej_stack_keeps_the_values(cli, truth):
    cli("export x.npy -o x.tif")
    with tifffile.TiffFile("x.tif") as file:
        assert (file.is_imagej, file.series[0].axes) == (True, "TCYX")
    np.testing.assert_array_equal(scitool.load("x.tif"), truth)


def test_one_range_serves_the_whole_sequence(cli):
    np.save("ramp.npy", np.ones((5, 20, 20)) * np.array([1, 2, 5, 4, 3])[:, None, None])
    cli("export ramp.npy -o frames")
    assert scitool.load("frames").mean((1, 2)).tolist() == [51, 102, 255, 204, 153]


def test_a_measurement_is_held_beside_its_frames(cli):
    cli("simulate --size 64x48 --snapshots 2")
    cli("export raw.mat truth.mat -o both")
    shown = scitool.load("both")
    assert (len(shown), shown.shape[2]) == (16, 2 * 64 + 4)
    assert shown[0, :-48].any()  # The labels.
    np.testing.assert_array_equal(shown[0, :, :64], shown[7, :, :64])
    assert not np.array_equal(shown[7, :, :64], shown[8, :, :64])


def test_a_contact_sheet_holds_every_frame(cli, truth):
    cli("export x.npy -o sheet.png --range 0,255")
    sheet = scitool.load("sheet.png")[0]
    assert sheet.shape == (2 * 49 - 4, 3 * 65 - 4, 3)
    np.testing.assert_allclose(sheet[49:69, 130:], truth[5, :20], atol=0.51)


def test_force_never_empties_a_folder_of_other_files(cli, truth):
    Path("work").mkdir()
    Path("work/notes.txt").write_text("keep")
    assert "notes.txt" in cli.refuses("export x.npy -o work --force")


@pytest.mark.parametrize(
    ("flags", "message"), [("-o x.avi", ".mp4"), ("-o x.mp4 --fps 0", "rate"), ("-o x.mp4 --range 5,1", "rising")]
)
def test_bad_flags(cli, truth, flags, message):
    assert message in cli.refuses(f"export x.npy {flags}")


@pytest.fixture
def ramp(cli):
    """r.npy, whose value tells its frame, row and column, and a profile with a pixel size."""
    frames = np.add.outer(np.add.outer(np.arange(10) * 1000, np.arange(60) * 10), np.arange(80) / 10).astype("f4")
    np.save("r.npy", frames)
    Path("rig.toml").write_text("version = 1\n[sensor]\npixel_size_um = 3")
    return frames


def test_take_roi_and_zoom_keep_exact_values(cli, ramp):
    cli("export r.npy -o x.tif --take 1:8:3 --roi 5,2,7,6 --zoom 3 --profile rig.toml")
    np.testing.assert_array_equal(scitool.load("x.tif"), ramp[1:8:3, 2:8, 5:12].repeat(3, 1).repeat(3, 2))
    with tifffile.TiffFile("x.tif") as file:
        assert file.pages.first.resolution == (1, 1)
    for flags, word in (("--take 20:", "selects none"), ("--roi 70,0,20,5", "outside"), ("--colormap no", "viridis")):
        assert word in cli.refuses(f"export r.npy -o y.png {flags}")


def test_a_colour_map_has_a_bar_and_a_scale_bar_has_its_length(cli, ramp):
    cli("export r.npy -o map --take :1 --colormap Viridis --range 0,1000 --zoom 2 --profile rig.toml")
    picture = scitool.load("map")[0]
    assert picture[0, 0].tolist() == [68, 1, 84]
    assert len(picture) > 120
    assert (picture[3] == 255).all(1).sum() == round(50 / 1.5)


def test_a_vector_sheet_has_real_text(cli, ramp):
    cli("export r.npy r.npy -o x.svg --take ::4 --colormap magma --profile rig.toml --label $a$<b> --label two")
    texts = {each.text for each in ElementTree.parse("x.svg").iter("{http://www.w3.org/2000/svg}text")}
    assert {"$a$<b>", "two", "frame 8", "50 µm"} <= texts
    cli("export r.npy -o x.pdf")
    assert b"FontFile2" in Path("x.pdf").read_bytes()


def test_a_kymograph_is_the_line_against_time(cli, ramp):
    cli("export r.npy -o k.tif --kymograph 4,7,20,7")
    np.testing.assert_allclose(tifffile.imread("k.tif"), ramp[:, 7, 4:21])
    cli("export r.npy -o k.svg --kymograph 0,0,30,40 --profile rig.toml")
    assert "distance along the line (µm)" in Path("k.svg").read_text("utf-8")
    assert "one picture" in cli.refuses("export r.npy -o k.mp4 --kymograph 4,7,20,7")
    assert "leaves" in cli.refuses("export r.npy -o k.png --kymograph 4,7,80,7")


def test_a_colour_bar_has_no_label_from_past_its_range(cli, ramp):
    cli("export r.npy -o x.svg --take 0:2 --colormap magma --range 0,410")
    texts = {each.text for each in ElementTree.parse("x.svg").iter("{http://www.w3.org/2000/svg}text")}
    assert max(int(each) for each in texts if each.isdecimal()) == 400


def test_a_range_of_snapshots_is_lined_up_with_its_truth_and_capture(cli):
    meas, mask, frames = capture(snapshots=3)
    np.savez("c.npz", meas=meas, mask=mask, orig=frames)
    cli("reconstruct c.npz --method gap-tv --snapshots 1:3 -o part.npy")
    cli("export part.npy c.npz:orig c.npz:meas -o x.tif")
    both = tifffile.imread("x.tif")
    np.testing.assert_allclose(both[..., 64:128], frames[8:], rtol=1e-6)
    np.testing.assert_allclose(both[::8, :, -64:], meas[1:], rtol=1e-6)
