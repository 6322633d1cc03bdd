from pathlib import Path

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
