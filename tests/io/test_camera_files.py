"""The formats of cameras' makers."""

import json
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scenes import capture, record

import scitool

pytest.importorskip("pims", reason="needs the extra `cameras`")

RUN = "reconstruct --mask mask.npy --method gap-tv --force -o out.tif"


@pytest.fixture
def meas():
    meas, mask, _ = capture(snapshots=3)
    np.save("mask.npy", mask)
    return meas.round().astype(np.uint16)


def save_photron(stem, images, bits=16, side="Lower", endings=(".cih", ".mraw")):
    count, height, width = images.shape
    header = {
        "Record Rate(fps)": 500,
        "Shutter Speed(s)": "1/1000",
        "Total Frame": count,
        "Image Width": width,
        "Image Height": height,
        "Color Bit": bits,
        "File Format": "MRaw",
        "EffectiveBit Depth": 12,
        "EffectiveBit Side": side,
        "Comment Text": "試験",
    }
    Path(stem + endings[0]).write_bytes("".join(f"{k} : {v}\r\n" for k, v in header.items()).encode("shift_jis"))
    first, second = images.reshape(-1, 2).T
    packed = np.stack([first >> 4, (first & 15) << 4 | second >> 8, second & 255], 1).astype(np.uint8)
    (packed if bits == 12 else images).tofile(stem + endings[1])


def save_dng(name, mosaic):
    tags = [
        (33421, "H", 2, (2, 2)),
        (33422, "B", 4, (1, 0, 2, 1)),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50714, "H", 1, 64),
        (50717, "H", 1, 4000),
    ]
    tifffile.imwrite(name, mosaic, photometric="cfa", extratags=tags, metadata=None)


@pytest.mark.parametrize(
    ("name", "shape", "mean", "stated"),
    [
        ("cine_legacy.cine", (97, 128, 128), 4174.7134, {"frame_rate": 35087, "white_level": 16383}),
        ("ball_12bit.cihx", (15, 384, 384), 3493.9758, {"frame_rate": 30000, "exposure_ms": 0.02}),
        ("ball_12bit.mraw", (15, 384, 384), 3493.9758, {"white_level": 4095}),
        ("data_showcase.cih", (75, 40, 640), 102.8818, {"frame_rate": 15000, "saved_every": 100}),
        ("sample_norpix6.seq", (6, 32, 36), 125.7169, {"frame_rate": pytest.approx(29.6, abs=0.01)}),
        ("spestack_test.spe", (5, 128, 128), 214.0821, {}),
        ("image.sif", (1, 512, 512), 897.5725, {"exposure_ms": 1000}),
        ("simple.fits", (1, 256, 256), 107.4746, {}),
        ("colorchart.dng", (1, 1156, 1734), 2634.0359, {"bayer": "RGGB", "black_level": 2056, "white_level": 15000}),
    ],
)
def test_real_files_and_their_cut_copies(cli, shared, name, shape, mean, stated):
    path = shared / "camera-files" / name
    values = scitool.load(path, "measurement")
    assert (values.shape, values.mean(dtype=float)) == (shape, pytest.approx(mean, abs=1e-3))
    found = json.loads(cli("info --json", path).out)["stated"]
    assert {key: found[key] for key in stated} == stated
    for each in path.parent.glob(f"{path.stem}.*"):
        data = each.read_bytes()
        Path(each.name).write_bytes(data if each.suffix.startswith(".cih") else data[: len(data) * 2 // 5])
    assert "cut off" in cli.refuses("info", name)


def test_a_real_nd2_file_needs_two_axes_picked(cli, shared):
    path = shared / "camera-files/cluster.nd2"
    assert "T (time, 3), Z (slice, 10), C (channel, 2)" in cli("info", path).out
    parts = [scitool.load(path, select={"z": z, "channel": c}) for z in range(10) for c in range(2)]
    assert (parts[0].shape, np.mean(parts, dtype=float)) == ((3, 31, 38), pytest.approx(68.3771, abs=1e-3))


def test_cine_mosaics_are_read_packed_or_not(cli, shared):
    data = bytearray((shared / "camera-files/cine_legacy.cine").read_bytes())
    struct.pack_into("<H", data, 4, 2)  # Not interpolated...
    struct.pack_into("<I", data, 84 + 808, 3)  # ...from a GBRG sensor.
    Path("mosaic.cine").write_bytes(data)
    assert "bayer: GBRG" in cli("info mosaic.cine").out
    assert scitool.load("mosaic.cine").mean(dtype=float) == pytest.approx(4174.7134, abs=1e-3)
    packed = scitool.load(shared / "camera-files/chart1.cine")
    assert packed.mean(dtype=float) == pytest.approx(1352.96, abs=1)  # pycine's mean. It rounds each value down.


@pytest.mark.parametrize(("bits", "endings"), [(16, (".cih", ".mraw")), (12, (".CIH", ".MRAW"))])
def test_a_photron_capture_brings_its_times_and_a_profile_wins(cli, meas, bits, endings):
    save_photron("shot", meas, bits, endings=endings)
    np.testing.assert_array_equal(scitool.load(f"shot{endings[0]}", "measurement"), meas)
    cli(f"{RUN} shot{endings[0]}")
    assert record("out.tif")["frame_times_ms"][7:9] == [0.9375, 2.0625]
    assert record("out.tif")["profile"]["sensor"]["white_level"] == 4095
    Path("rig.toml").write_text("version = 1\n[coding]\nexposure_ms = 1.6")
    cli(f"{RUN} shot{endings[0]} --profile rig.toml --white-level 4000")
    assert record("out.tif")["frame_times_ms"][7:9] == [1.5, 2.1]
    assert record("out.tif")["profile"]["sensor"]["white_level"] == 4000
    Path(f"shot{endings[1]}").unlink()
    assert "no shot.mraw beside it" in cli.refuses(f"{RUN} shot{endings[0]}")


def test_a_simulation_keeps_the_times_of_its_recording(cli):
    save_photron("fast", capture(snapshots=2)[2].astype(np.uint16))
    cli("simulate fast.cih")
    cli("reconstruct raw.mat --mask mask.mat --method gap-tv -o out.tif")
    assert record("out.tif")["frame_times_ms"] == list(range(1, 33, 2))


def test_fits_cubes_and_folders_keep_unsigned_values(cli, meas):
    from astropy.io import fits

    high = meas + np.uint16(40_000)
    header = fits.Header({"EXPTIME": 0.008, "BAYERPAT": "RGGB", "XBAYROFF": 1})
    fits.writeto("cube.FITS", high, header)
    Path("each").mkdir()
    for number, image in enumerate(high):
        fits.writeto(f"each/{number}.fit", image, header)
    for name in ("cube.FITS", "each"):
        np.testing.assert_array_equal(scitool.load(name, "measurement"), high)
        assert json.loads(cli("info --json", name).out)["stated"] == {"exposure_ms": 8, "bayer": "GRBG"}
    units = [fits.PrimaryHDU(), fits.ImageHDU(meas, name="MEAS"), fits.CompImageHDU(meas // 2, name="HALF")]
    fits.HDUList(units).writeto("two.fits")
    np.testing.assert_array_equal(scitool.load("two.fits:half"), meas // 2)


@pytest.mark.parametrize(
    ("row_order", "rows", "order"), [("TOP-DOWN", 8, "RGGB"), ("BOTTOM-UP", 8, "GBRG"), ("BOTTOM-UP", 7, "RGGB")]
)
def test_a_fits_bayer_order_is_that_of_the_top_row(cli, row_order, rows, order):
    from astropy.io import fits

    fits.writeto("x.fits", np.ones((3, rows, 10)), fits.Header({"BAYERPAT": "RGGB", "ROWORDER": row_order}))
    assert json.loads(cli("info --json x.fits").out)["stated"]["bayer"] == order


def test_a_folder_of_dng_files_is_a_bayer_capture(cli):
    meas, mask, _ = capture(snapshots=2, bayer="GRBG")
    np.save("mask.npy", mask)
    Path("shots").mkdir()
    for number, image in enumerate(meas.round()):
        save_dng(f"shots/é{number}.dng", (image + 64).astype(np.uint16))
    cli(f"{RUN} shots --no-align")
    expected = scitool.reconstruct(meas.round(), mask, "gap-tv", bayer="GRBG")
    assert np.abs(scitool.load("out.tif") - expected).mean() < 0.1


def test_a_damaged_dng_gives_its_librarys_reason_as_text(cli):
    Path("x.dng").write_bytes(bytes(200))
    said = cli.refuses("info x.dng")
    assert "damaged" in said
    assert "b'" not in said


def test_without_the_extra_the_error_says_how_to_install_it(cli, meas, monkeypatch):
    monkeypatch.setitem(sys.modules, "sif_parser", None)
    monkeypatch.delitem(sys.modules, "scitool.io.formats.cameras.andor", raising=False)
    shutil.copy("mask.npy", "x.sif")
    assert 'pip install "scitool[cameras]"' in cli.refuses("info x.sif")
