"""A phone's folder of pictures."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import scitool
from scitool.io.photographs import open_photographs, photographs_named

RAMP = np.zeros((32, 48, 3), np.uint8)
RAMP[..., 0], RAMP[:16, :, 2] = np.linspace(0, 255, 48), 200
HEIC = Path(__file__).with_name("ramp.heic")  # RAMP with the same EXIF tags. The package's HEIC library cannot encode.


@pytest.mark.parametrize("name", ["x.HEIC", "x.AVIF", "x.jpg"])
def test_each_format_comes_upright_with_its_focal_length(name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 26
    shutil.copy(HEIC, name) if name == "x.HEIC" else Image.fromarray(RAMP).save(name, exif=exif.tobytes(), quality=90)
    photographs = open_photographs(name)
    assert np.abs(photographs.stack.read()[0] - np.rot90(RAMP, -1)).mean() < 5
    assert photographs.focal_px == pytest.approx(26 * 48 / 36)


def test_whatever_a_folder_leaves_out_is_named():
    Path("phone/burst").mkdir(parents=True)
    for name in ("1.HEIC", "1.AAE", "2.MOV", "3.CR3", "burst/4.heic"):
        shutil.copy(HEIC, f"phone/{name}")
    with pytest.warns(scitool.ScitoolWarning, match=r"left out 2\.MOV, 3\.CR3, burst\."):
        assert photographs_named(["phone"]) == [str(Path("phone/1.HEIC"))]


def test_a_subfolder_is_named_whatever_lies_deep_inside_it():
    for name in ("card/a.heic", "card/DCIM/100/b.heic", "card/clips/c.mov", "card/notes/d.txt"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(HEIC, name)
    with pytest.warns(UserWarning, match=r"left out clips, DCIM\. "):
        photographs_named(["card"])


@pytest.mark.parametrize("name", ["x.avif", "x.webp"])
def test_the_further_pictures_of_a_file_are_named(name):
    Image.fromarray(RAMP).save(name, save_all=True, append_images=[Image.fromarray(255 - RAMP)])
    with pytest.warns(UserWarning, match="holds 2 pictures"):
        open_photographs(name)
