"""Known distances, and the marking of maps that have none."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scenes import picture, record

import scitool
from scitool.depth.distances import Distance, fit_distances
from scitool.rendering.depth_previews import depth_range, preview

pytestmark = pytest.mark.filterwarnings("ignore:.*unlike the pictures", "ignore:The known distances disagree")
RGB, RAMP = picture(), np.linspace(1, 5, 9, dtype=np.float32)[None]


@pytest.fixture(autouse=True)
def _picture_file(in_empty_folder):
    Image.fromarray(RGB).save("a.png")


@pytest.fixture
def unfamiliar(monkeypatch):
    monkeypatch.setattr("scitool.depth.sidert_network._MIN_SIMILARITY", 2)


def fit_to(truth, columns, is_inverse=False):
    return fit_distances(RAMP, [Distance(x, 0, truth[0, x]) for x in columns], is_inverse)


def test_two_distances_fit_the_offset_and_say_how_far_a_scale_misses():
    fit = fit_to(2 * RAMP + 1, (0, 8))
    assert (fit.scale, fit.offset, fit.miss) == pytest.approx((2, 1, 0), abs=1e-6)
    assert fit.disagreement == pytest.approx((3 / 2.2) ** 0.5 - 1)
    np.testing.assert_allclose(fit.applied(RAMP), 2 * RAMP + 1, rtol=1e-6)


def test_disparity_is_fitted_as_disparity():
    truth = 1 / (3 / RAMP + 0.2)
    np.testing.assert_allclose(fit_to(truth, (2, 6), is_inverse=True).applied(RAMP), truth, rtol=1e-5)


@pytest.mark.parametrize("is_inverse", [False, True])
def test_no_fit_turns_the_map_round_or_through_zero(is_inverse):
    assert fit_to(RAMP**3, (7, 8), is_inverse).offset is None
    assert fit_to(6 - RAMP, (0, 8), is_inverse).offset is None
    fitted = fit_to(RAMP**4, (3, 5), is_inverse).applied(RAMP)
    assert fitted.min() > 0
    assert (np.diff(fitted) > 0).all()


def test_one_distance_scales_the_map_and_makes_it_metres(cli, model, flags, unfamiliar):
    said = cli("depth a.png --ply --focal-length 60 --distance 50,10=0.25", *flags)
    plain, depth = scitool.estimate_depth(RGB, **model), scitool.load("depth/a.tif")[0]
    np.testing.assert_allclose(depth, plain * 0.25 / plain[10, 50], rtol=1e-5)
    np.testing.assert_array_equal(
        depth, scitool.estimate_depth(RGB, focal_length=60, distance={(50, 10): 0.25}, **model)
    )
    assert (record("depth/a.tif")["unit"], "warning" in said.err) == ("metres", False)
    assert b"comment metres" in Path("depth/a.ply").read_bytes()
    assert "fitted to 1 known distance" in cli("cite depth/a.tif").out
    assert "already done" in cli("depth a.png --resume --focal-length 60 --distance 50,10=0.25", *flags).out
    assert "other inputs or settings" in cli.refuses("depth a.png --resume --focal-length 60", *flags)


def test_the_disagreement_is_reported(cli, model, flags):
    said = cli("depth a.png --distance 30,4=0.9 --distance 30,44=0.6", *flags)
    fit = record("depth/a.tif")["distance_fit"]
    assert f"disagree by {fit['disagreement']:.1%} about the scale; fitted scale and offset" in said.out
    assert "guess" not in said.err
    assert scitool.load("depth/a.tif")[0, [4, 44], 30] == pytest.approx([0.9, 0.6])
    with pytest.warns(scitool.ScitoolWarning, match="distances disagree"):
        scitool.estimate_depth(RGB, distance={(30, 4): 0.9, (30, 44): 0.6}, **model)


@pytest.mark.parametrize("steady", ["--steady", "--no-steady"])
def test_a_distance_holds_for_the_first_shot(cli, flags, unfamiliar, steady):
    other = np.random.default_rng(0).integers(0, 255, RGB.shape)
    np.save("clip.npy", np.uint8([RGB, RGB, RGB, other, other]))
    said = cli(f"depth clip.npy --ply --movie --distance 50,10=0.25 {steady}", *flags).err
    assert scitool.load("depth/clip.tif")[:3, 10, 50] == pytest.approx(0.25, rel=1e-3)
    assert "relative in clip.npy (in 2 of 5 frames)" in said
    assert record("depth/clip.tif")["relative_frames"] == [[3, 5]]
    assert [b"relative" in path.read_bytes()[:99] for path in sorted(Path("depth/clip-ply").iterdir())] == [
        0,
        0,
        0,
        1,
        1,
    ]


def test_an_unfamiliar_map_is_marked_relative_and_keeps_its_values(cli, flags, request):
    cli("depth a.png -o known", *flags)
    request.getfixturevalue("unfamiliar")
    said = cli("depth a.png --ply --png", *flags)
    assert ("as relative depth" in said.out, "in metres" in said.out, "--distance" in said.err) == (True, False, True)
    depth = scitool.load("depth/a.tif")[0]
    np.testing.assert_array_equal(depth, scitool.load("known/a.tif")[0])
    assert (record("known/a.tif")["unit"], record("depth/a.tif")["unit"]) == ("metres", "relative")
    assert b"comment relative" in Path("depth/a.ply").read_bytes()
    assert b"relative" in Path("depth/a.mm.png").read_bytes()
    assert "relative" in cli("cite depth/a.tif").out
    for folder, is_relative in (("known", False), ("depth", True)):
        shown = preview(depth, depth_range([depth]), is_relative)
        np.testing.assert_array_equal(scitool.load(f"{folder}/a.preview.png")[0], shown)
    assert Path("known/a.preview.png").read_bytes() != Path("depth/a.preview.png").read_bytes()


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("3=1", "320,240=0.85"),
        ("3,4=20cm", "320,240=0.85"),
        ("3,4=0", "above 0"),
        ("3,4=nan", "above 0"),
        ("10,50=1", "Y from 0 to 47"),
        ("3,4=1 --distance 3,4=2", "two distances"),
    ],
)
def test_a_bad_distance_is_refused(cli, flags, typed, expected):
    assert expected in cli.refuses(f"depth a.png --distance {typed}", *flags)


@pytest.mark.parametrize("distance", [1.5, "3,4=1", {(3.5, 4): 1}, {(3, 4): -1}, {(-1, 4): 1}, {3: 1}])
def test_a_bad_distance_in_python_names_the_argument(model, distance):
    with pytest.raises(scitool.ScitoolError, match=r"^`?distance"):
        scitool.estimate_depth(RGB, distance=distance, **model)


def test_a_distance_holds_again_when_the_view_comes_back(cli, flags):
    np.save("clip.npy", np.uint8([RGB, np.random.default_rng(0).integers(0, 255, RGB.shape), RGB]))
    assert "Give --distance" not in cli("depth clip.npy --distance 50,10=0.25", *flags).err
    assert scitool.load("depth/clip.tif")[::2, 10, 50] == pytest.approx(0.25, rel=1e-3)
    assert record("depth/clip.tif")["relative_frames"] == [[1, 2]]


def test_a_distance_in_millimetres_or_without_its_flag_is_named(cli, flags):
    np.save("clip.npy", np.uint8([RGB]))
    assert "Put --distance before" in cli.refuses("depth clip.npy --distance 50,10=2 5,10=3", *flags)
    assert "taken as 850 metres" in cli("depth clip.npy --distance 50,10=850", *flags).err
