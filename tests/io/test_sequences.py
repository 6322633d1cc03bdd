"""Folders of images and videos with something missing, or something extra."""

from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import scitool


def loaded(names):
    """Each image is filled with its place in `names`."""
    Path("shots").mkdir()
    for place, name in enumerate(names.split()):
        Image.fromarray(np.full((8, 8), place, np.uint8)).save(f"shots/{name}.png")
    return scitool.load("shots")[:, 0, 0].tolist()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "names",
    ["f8 f9 f10", "t0 t10 t20", "a b c", "shot shot_2 shot_3", "mask_1 mask_2", "p1_r1 p1_r2 p2_r1", "1007 1040 1074"],
)
def test_a_whole_sequence_gets_no_warning(names):
    assert loaded(names) == list(range(len(names.split())))


@pytest.mark.parametrize(
    ("names", "message", "kept"),
    [
        ("cam2_01 cam2_02 cam2_04", "lacks 1 .* between cam2_02.png and cam2_04.png", [0, 1, 2]),
        ("0 5 10 25", "lacks 2", [0, 1, 2, 3]),
        ("dark f1 f2", "left out dark.png", [1, 2]),
        ("Dark_1 Dark_2 Dark_3 f1 f2", "left out Dark_1.png and 2 more", [3, 4]),
        ("1 2 setup", "left out setup.png", [0, 1]),
        ("a1 a2 b1", "a1.png and b1.png, read as one sequence", [0, 1, 2]),
    ],
)
def test_gaps_and_strays_are_named(names, message, kept):
    with pytest.warns(scitool.ScitoolWarning, match=message):
        assert loaded(names) == kept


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
