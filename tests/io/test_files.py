"""One capture gives the same frames however it was saved."""

from pathlib import Path

import h5py
import hdf5storage
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image
from scenes import capture, record

import scitool
from scitool.io.formats import mat


def last(array):
    return np.moveaxis(array, 0, -1)


def together(name, save):
    def write(meas, mask):
        save(name, meas, mask)
        return name

    return write


def apart(ending, save):
    def write(meas, mask):
        save(f"räw{ending}", meas)
        save(f"mask{ending}", mask)
        return f"räw{ending} --mask mask{ending}"

    return write


def save_h5(name, meas, mask):
    with h5py.File(name, "w") as file:
        file.create_dataset("run/a", data=meas.astype(">f8"), compression="gzip")
        file["run/b"] = last(mask).astype(bool)


def save_folder(ending):
    def save(name, stack):
        Path(name).mkdir()
        for number, image in enumerate(stack, 8):
            Image.fromarray(image.astype(np.uint16)).save(f"{name}/f{number}{ending}")

    return save


def save_appended(name, stack):
    for image in stack:
        tifffile.imwrite(name, image, append=True)


FORMS = {
    "mat": together("c.mat", lambda n, y, m: scipy.io.savemat(n, {"meas": last(y), "mask": last(m)})),
    "mat, other names": together(
        "c.MAT", lambda n, y, m: scipy.io.savemat(n, {"Y": last(y).astype("u2"), "PHI": m * 255}, appendmat=False)
    ),
    "mat struct": together("c.mat", lambda n, y, m: scipy.io.savemat(n, {"s": {"meas": last(y), "mask": last(m)}})),
    "mat 7.3": together("c.mat", lambda n, y, m: hdf5storage.savemat(n, {"meas": last(y), "mask": last(m)})),
    "hdf5, unknown names": together("c.h5", save_h5),
    "npz, no names": together("c.npz", lambda n, y, m: np.savez(n, m.astype("i8"), y)),
    "npy, time last": apart(".npy", lambda n, a: np.save(n, np.asfortranarray(last(a)).astype(">u2"))),
    "tiff": apart(".tif", lambda n, a: tifffile.imwrite(n, a, photometric="minisblack", byteorder=">")),
    "tiff, compressed": apart(
        ".tif", lambda n, a: tifffile.imwrite(n, a, photometric="minisblack", compression="zlib")
    ),
    "tiff as rgb": apart(".tif", lambda n, a: tifffile.imwrite(n, a, photometric="rgb", planarconfig="separate")),
    "tiff, appended": apart(".tiff", save_appended),
    "imagej channels": apart(".tif", lambda n, a: tifffile.imwrite(n, a, imagej=True, metadata={"axes": "CYX"})),
    "ome bigtiff": apart(
        ".ome.tif",
        lambda n, a: tifffile.imwrite(n, a, bigtiff=True, photometric="minisblack", metadata={"axes": "ZYX"}),
    ),
    "png folder": apart("", save_folder(".PNG")),
    "tiff folder": apart("", save_folder(".tif")),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_frames(cli, form):
    meas, mask, _ = capture(4, snapshots=3)
    meas = meas.round()
    cli(f"reconstruct {FORMS[form](meas, mask)} --method gap-tv -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), scitool.reconstruct(meas, mask, "gap-tv"))


READERS = {
    "tif": tifffile.imread,
    "npy": np.load,
    "npz": lambda name: np.load(name)["frames"],
    "h5": lambda name: h5py.File(name)["frames"][()],
    "mat": lambda name: np.moveaxis(scipy.io.loadmat(name)["frames"], -1, 0),
}


@pytest.mark.parametrize("bayer", [None, "RGGB"])
@pytest.mark.parametrize("ending", READERS)
def test_results_open_in_other_programs_with_the_stated_axes(cli, ending, bayer):
    meas, mask, _ = capture(3, (21, 33), bayer=bayer)
    np.savez("c.npz", meas=meas, mask=mask)
    cli(f"reconstruct c.npz --method gap-tv -o out.{ending} {'--bayer RGGB' if bayer else ''}")
    expected = scitool.reconstruct(meas, mask, "gap-tv", bayer=bayer)
    np.testing.assert_array_equal(READERS[ending](f"out.{ending}"), expected, strict=True)
    np.testing.assert_array_equal(scitool.load(f"out.{ending}"), expected)
    assert record(f"out.{ending}")["method"] == "gap-tv"


def test_a_result_too_large_for_mat_v5_is_written_as_v73(cli, monkeypatch):
    cli("simulate --size 40x24 --bayer RGGB")
    cli("reconstruct raw.mat --mask mask.mat --method gap-tv -o small.mat")
    monkeypatch.setattr(mat, "_V5_MAX_BYTES", 100)
    cli("reconstruct raw.mat --mask mask.mat --method gap-tv -o large.mat")
    assert "MAT v7.3" in cli("info large.mat").out
    np.testing.assert_array_equal(hdf5storage.loadmat("large.mat")["frames"], scipy.io.loadmat("small.mat")["frames"])
    assert record("large.mat")["bayer"] == "RGGB"


def test_two_possible_masks_are_named_and_one_can_be_picked(cli):
    meas, mask, _ = capture()
    np.savez("c.npz", meas=meas, mask_a=mask, mask_b=1 - mask)
    assert "mask_a, mask_b" in cli.refuses("reconstruct c.npz")
    assert "warning" not in cli("reconstruct c.npz --mask c.npz:mask_a --method gap-tv").err
