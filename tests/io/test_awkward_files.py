"""The reference data's small files that were made after public bug reports."""

import json

import numpy as np
import pytest

import scitool
from scitool.io.region_files import read_regions


@pytest.mark.filterwarnings("ignore::scitool.ScitoolWarning")
@pytest.mark.parametrize(
    ("name", "select", "expected"),
    [
        ("ome-positions/run_Pos0.ome.tif", {"P": 1}, lambda right: right[::-1] // 2),
        ("two-channels", {"C": 0}, None),
        ("untagged-range.mp4", None, lambda right: right // 2),
        *((name, None, None) for name in ("ome-split", "around-trigger", "appended.tif", "short-count.tif", "zstd.h5")),
        *((name, None, None) for name in ("nexus/run_master.h5", "nexus/scan.nxs")),
    ],
)
def test_each_gives_the_right_snapshots(shared, name, select, expected):
    right = np.load(shared / "awkward/right.npy")
    values = scitool.load(shared / "awkward" / name, "measurement", select=select)
    np.testing.assert_array_equal(values, expected(right) if expected else right)


def test_the_others_give_what_they_state(cli, shared):
    folder = shared / "awkward"
    assert scitool.load(folder / "movie.mat", "measurement").shape == (6, 64, 80)
    assert "64x80" in cli("info", folder / "sparse-logical.mat").out
    assert json.loads(cli("info --json", folder / "bottom-up.fits").out)["stated"]["bayer"] == "GBRG"
    assert len(read_regions(str(folder / "spline.roi"), (64, 80))[0].pixels) == 688
    assert "--select C=0" in cli.refuses("reconstruct --mask", folder / "mask.npy", folder / "two-channels")
    with pytest.warns(scitool.ScitoolWarning, match="gap after image 1"):
        scitool.load(folder / "dropped-frame.avi")
