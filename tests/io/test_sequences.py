"""Folders of images and videos with something missing, or something extra."""

from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import scitool
from scitool.io.formats.numbering import arranged


def loaded(names, **select):
    """Each image is filled with its place in `names`."""
    Path("shots").mkdir()
    for place, name in enumerate(names.split()):
        Image.fromarray(np.full((8, 8), place, np.uint8)).save(f"shots/{name}.png")
    return scitool.load("shots", select=select)[:, 0, 0].tolist()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "names",
    [
        "f8 f9 f10",
        "t0 t10 t20",
        "a b c",
        "shot shot_2 shot_3",
        "mask_1 mask_2",
        "p1_r1 p1_r2 p2_r1",
        "1007 1040 1074",
        "Img-0002 Img-0001 Img0000 Img0001",
        "t_-10 t_-5 t_0 t_5",
        "t_-3 t_-2 t_-1",
        "a--2 a--1 a-0 a-1",
        "a-1 a-2 a-3",
        "x-1 x+0 x+1",
        "t0.125 t0.25 t0.375 t0.5",
        "t0.5ms t1ms t1.5ms",
        "run1.8 run1.9 run1.10 run1.11",
        "2024.01.09_1 2024.01.09_2",
        "125958 125959 130000",
        "z0 z1 z2",
        "20261231235958 20261231235959 20270101000000",
        "i0_t1000 i1_t1033 i2_t1067",
    ],
)
def test_a_whole_sequence_gets_no_warning(names):
    assert loaded(names) == list(range(len(names.split())))


@pytest.mark.parametrize(
    ("names", "message", "kept"),
    [
        ("cam2_01 cam2_02 cam2_04", "lacks 1 .* between cam2_02.png and cam2_04.png", [0, 1, 2]),
        ("0 5 10 25", "lacks 2", [0, 1, 2, 3]),
        ("0 2 5 7", "may be time stamps", [0, 1, 2, 3]),
        ("0ms 1ms 3ms 5ms", "may be time stamps", [0, 1, 2, 3]),
        ("i0_t1000 i1_t1033 i2_t1099", "most from i1_t1033.png to i2_t1099.png", [0, 1, 2]),
        ("1_58 1_59 2_00 2_02", "most from 2_00.png to 2_02.png", [0, 1, 2, 3]),
        ("dark f1 f2", "left out dark.png", [1, 2]),
        ("Dark_1 Dark_2 Dark_3 f1 f2", "left out Dark_1.png and 2 more", [3, 4]),
        ("1 2 setup", "left out setup.png", [0, 1]),
        ("r1_1 r1_2 r2_1 r2_2", "several counters", [0, 1, 2, 3]),
        ("a1 a2 b1", "a1.png and b1.png, read as one sequence", [0, 1, 2]),
    ],
)
def test_gaps_and_strays_are_named(names, message, kept):
    with pytest.warns(scitool.ScitoolWarning, match=message):
        assert loaded(names) == kept


@pytest.mark.parametrize(
    ("names", "axis", "kept"),
    [
        ("t0_c0 t0_c1 t1_c0 t1_c1", "C", [1, 3]),
        ("ch1_001 ch1_002 ch2_001 ch2_002", "C", [2, 3]),
        ("img_000_DAPI_000 img_001_DAPI_000 img_000_GFP_000 img_001_GFP_000", "C", [2, 3]),
        ("e_w1GFP_t1 e_w1GFP_t2 e_w2Cy5_t1 e_w2Cy5_t2", "C", [2, 3]),
        ("1_488nm 1_561nm 2_488nm 2_561nm", "C", [1, 3]),
        ("e_s1_t1 e_s1_t2 e_s2_t1 e_s2_t2", "P", [2, 3]),
        ("Pos0_1 Pos0_2 Pos1_1 Pos1_2", "P", [2, 3]),
        ("t1_z1 t1_z2 t2_z1 t2_z2", "Z", [1, 3]),
        ("channel0 channel1", "C", [1]),
        ("t0_c0 t0_c1", "C", [1]),
    ],
)
def test_channels_and_positions_in_names_are_not_time(names, axis, kept):
    assert loaded(names, **{axis: 1}) == kept
    with pytest.raises(scitool.ScitoolError, match=f"select=..{axis}.: 0"):
        scitool.load("shots")


def test_an_image_that_one_channel_lacks_is_named_for_that_channel():
    assert loaded("t0_c0 t0_c1 t1_c0 t2_c0 t2_c1", C=0) == [0, 2, 3]
    with pytest.warns(scitool.ScitoolWarning, match="lacks 1 of its 3 images: 1"):
        assert scitool.load("shots", select={"C": 1})[:, 0, 0].tolist() == [1, 4]


@pytest.mark.parametrize(
    ("ending", "codec", "pixels"),
    [("mkv", "ffv1", "gray"), ("webm", "libvpx", "yuv420p"), ("avi", "ffv1", "gray"), ("gif", "gif", "gray")],
)
def test_a_video_that_was_cut_off_is_refused(ending, codec, pixels):
    path = Path(f"x.{ending}")
    with av.open(str(path), "w") as video:
        stream = video.add_stream(codec, 25, width=32, height=32, pix_fmt=pixels)
        for frame in np.random.default_rng(0).integers(0, 255, (20, 32, 32), np.uint8):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
        video.mux(stream.encode())
    assert len(scitool.load(path)) == 20
    path.write_bytes(path.read_bytes()[: int(0.6 * path.stat().st_size)])
    with pytest.raises(scitool.ScitoolError, match="cut off"):
        scitool.load(path)


def test_a_gif_that_states_no_delay_has_all_its_frames():
    frames = np.random.default_rng(0).integers(0, 256, (5, 200, 300), dtype=np.uint8)
    first, *others = map(Image.fromarray, frames)
    first.save("x.gif", save_all=True, append_images=others, optimize=False)
    np.testing.assert_array_equal(scitool.load("x.gif").reshape(*frames.shape, -1)[..., 0], frames)


@pytest.mark.parametrize("numbers", [[0, 1, 3, 5], [0, 1, 3, 9], [0, 2, 4, 5, 7, 9, 11]])
@pytest.mark.parametrize("name", ["f{0}", "f{0}0", "img_{0}_t{1}", "{1}ms_{0:04}", "i{0}_{2:.3f}s"])
def test_every_gap_in_a_counter_is_counted(numbers, name):
    said = []
    files = [Path(name.format(each, 1000 + 100 * each // 3, each / 30) + ".tif") for each in numbers]
    assert arranged(files, said.append).exposure_numbers.tolist() == numbers
    assert f"lacks {numbers[-1] + 1 - len(numbers)} of" in said[0]


def test_a_gap_in_steady_time_stamps_is_counted():
    files = [Path(f"t{each}.tif") for each in (1000, 1033, 1067, 1133, 1167)]
    assert arranged(files, print).exposure_numbers.tolist() == [0, 1, 2, 4, 5]


def test_a_tiff_with_a_junk_header_gets_a_reason():
    Path("x.tif").write_bytes(b"II*\0junk")
    with pytest.raises(scitool.ScitoolError, match="its header leads to no page"):
        scitool.load("x.tif")
