import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from scenes import picture, record
from skimage import data

import scitool
from scitool.camera.stack import Stack
from scitool.depth.borders import find_scene
from scitool.depth.pictures import Footage

pytestmark = pytest.mark.filterwarnings("ignore:.*unlike the pictures")
RGB, PHOTO = picture(), data.coffee()[::2, ::2]


def barred(rgb, top, bottom, left, right, level=0):
    return np.pad(rgb, ((top, bottom), (left, right), (0, 0)), constant_values=level)


def scene_of(rgb):
    return find_scene(np.float32(rgb), 255)


@pytest.mark.parametrize("level", [0, 16, 128, 255])
@pytest.mark.parametrize("bars", [(0, 0, 50, 50), (27, 27, 0, 0), (20, 20, 30, 30)])
def test_bars_are_found_under_compression_and_noise(bars, level):
    exact, box = barred(PHOTO, *bars, level), (bars[2], bars[0], 300, 200)
    assert scene_of(exact) == scene_of(exact[..., 0]) == box
    assert scene_of(cv2.imdecode(cv2.imencode(".jpg", exact)[1], 1)) == pytest.approx(box, abs=1)
    assert scene_of(exact + np.random.default_rng(0).normal(0, 3, exact.shape)) == pytest.approx(box, abs=1)


def test_a_lone_bar_a_caption_and_a_dim_scene():
    dim = np.hstack([PHOTO[:, :200], PHOTO[:, 200:] // 30])
    assert scene_of(barred(PHOTO, 0, 0, 0, 40)) == scene_of(barred(dim, 0, 0, 0, 40)) == (0, 0, 300, 200)
    captioned = barred(PHOTO, 40, 40, 0, 0)
    captioned[255:265, 100:200] = 255
    assert scene_of(captioned) == (0, 40, 300, 200)


def test_what_belongs_to_the_scene_is_no_bar():
    curtain, shaded = PHOTO.copy(), PHOTO * np.linspace(-0.3, 1, 300).clip(0)[:, None]
    curtain[:, :60] = np.linspace(2, 16, 200)[:, None, None]
    ball = cv2.circle(np.zeros((200, 300, 3), np.uint8), (150, 100), 60, (200, 200, 200), -1)
    sky, thin_frame = barred(PHOTO, 60, 0, 0, 0, 255), barred(PHOTO, 4, 4, 4, 4, 255)
    for rgb in (PHOTO, curtain, shaded, ball, 255 - ball, sky, thin_frame, 0 * PHOTO, PHOTO[:2, :2]):
        assert scene_of(rgb) is None


def test_a_videos_bars_are_those_of_all_its_frames():
    frames = np.float32([barred(PHOTO, 0, 0, 50, 50)] * 3)
    frames[0], frames[1, :, :120] = 0, 0
    assert Footage.of(Stack.of(frames, "video"), None).scene == (50, 0, 300, 200)


@pytest.mark.parametrize("level", [0, 255])
def test_bars_change_nothing_and_get_no_depth(model, level):
    dim = RGB // 2 + 20
    depth = scitool.estimate_depth(barred(dim, 0, 0, 12, 12, level), **model)
    np.testing.assert_array_equal(depth[:, 12:-12], scitool.estimate_depth(dim, **model))
    assert np.isnan(depth[:, :12]).all()
    assert np.isnan(depth[:, -12:]).all()


def test_every_output_leaves_the_bars_out(cli, flags):
    Image.fromarray(barred(RGB, 0, 0, 12, 12)).save("a.png")
    assert "bars left without depth: a.png" in cli("depth a.png --png --ply --movie", *flags).out
    assert record("depth/a.tif")["scene"] == [12, 0, 64, 48]
    assert np.isnan(scitool.load("depth/a.tif")).sum() == (scitool.load("depth/a.mm.png") == 0).sum() == 24 * 48
    assert not scitool.load("depth/a.preview.png")[0, :48, :12].any()
    points = np.frombuffer(Path("depth/a.ply").read_bytes().partition(b"end_header\n")[2], "3f4,3u1")
    assert np.isfinite(points["f0"]).all(1).sum() == len(points) == 64 * 48
    cli("export depth/a.tif -o a.gif")
    np.save("truth.npy", np.full((48, 88), 3.0))
    scored = cli("eval depth/a.tif --truth truth.npy --protocol nyu --json")
    assert "the truth there is left out" in scored.err
    assert np.isfinite(json.loads(scored.out)["mean"]["abs_rel"])
    assert "X from 12 to 75" in cli.refuses("depth a.png --force --distance 3,3=1", *flags)
