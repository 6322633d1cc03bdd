"""Offline, on tiny random encoders. The shipped weights are scored by the benchmark."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import ExifTags, Image
from scenes import picture, record

import scitool
from scitool.analysis.depth_metrics import PROTOCOLS, depth_metrics
from scitool.depth import features
from scitool.depth.decoder import Decoder
from scitool.depth.encoders import load_encoder
from scitool.depth.low_rank import adapt
from scitool.depth.pictures import white_of
from scitool.depth.sidert import _WIDTHS, load_sidert
from scitool.rendering.depth_previews import preview
from scitool.training.depth.task import relative_loss, scale_invariant_loss
from scitool.weights import checkpoint

pytestmark = pytest.mark.filterwarnings("ignore:.*unlike the pictures")
RGB = picture()


def test_metrics_by_hand():
    truth, prediction = np.zeros((480, 640)), np.ones((480, 640))
    truth[100, 100:104], prediction[100, 100:104] = (1, 2, 4, 5), (1, 3, 2, 50)  # The last is clamped to 10.
    truth[44, 100] = truth[100, 601] = 3  # Outside the crop.
    truth[200, 200] = 10  # Outside the range.
    logs = [0, math.log(1.5), -math.log(2), math.log(2)]
    assert depth_metrics(prediction, truth, PROTOCOLS["nyu"]) == pytest.approx(
        {
            "abs_rel": (0.5 + 0.5 + 1) / 4,
            "sq_rel": (0.5 + 1 + 5) / 4,
            "rmse": math.sqrt((1 + 4 + 25) / 4),
            "rmse_log": math.sqrt(sum(d * d for d in logs) / 4),
            "log10": math.log10(1.5 * 2 * 2) / 4,
            "silog": 100 * math.sqrt(sum(d * d for d in logs) / 4 - (math.log(1.5) / 4) ** 2),
            "delta1": 0.25,
            "delta2": 0.5,
            "delta3": 0.5,
        }
    )


@pytest.mark.parametrize(
    ("name", "size", "ends"),
    [("nyu", (480, 640), [[45, 41], [470, 600]]), ("kitti", (375, 1242), [[153, 44], [370, 1196]])],
)
def test_crops(name, size, ends):
    assert np.argwhere(PROTOCOLS[name].valid(np.ones(size)))[[0, -1]].tolist() == ends


def test_the_loss_ignores_unknown_pixels():
    truth = torch.tensor([[[1.0, 0.0], [math.e, 0.0]]])
    assert float(scale_invariant_loss(torch.zeros(1, 2, 2), truth)) == pytest.approx(math.sqrt(0.5 - 0.85 * 0.25))


def test_the_relative_loss_counts_each_picture_once_however_sparse():
    truth = torch.tensor([[[2.0, 0.0], [0.0, 0.0]], [[1.0, 1.0], [1.0, 1.0]]])
    assert float(relative_loss(torch.zeros(2, 2, 2), truth)) == pytest.approx(0.25)


def test_a_wide_picture_is_scaled_to_the_least_side(lab):
    network = load_sidert(checkpoint.load(lab / "run/weights.safetensors"), lab / "dino")
    network.setup = replace(network.setup, pixels=224 * 294, least_side=224)
    assert network.input_size((480, 640)) == (224, 294)
    assert network.input_size((375, 1242)) == (224, 742)
    assert network.input_size((10, 1000))[0] < 60


@pytest.mark.parametrize("family", ["swin", "dinov2"])
def test_the_decoder_has_the_papers_size(family):
    from transformers import Dinov2Backbone, Dinov2Config, SwinBackbone, SwinConfig

    with torch.device("meta"):
        encoder = SwinBackbone(SwinConfig()) if family == "swin" else Dinov2Backbone(Dinov2Config(hidden_size=384))
    decoder = Decoder(features.channel_counts(encoder), _WIDTHS[family])
    assert sum(each.numel() for each in decoder.parameters()) == pytest.approx(1.1e6, rel=0.07)


@pytest.mark.parametrize(("name", "size"), [("swin", (64, 96)), ("dino", (28, 42))])
def test_the_last_feature_map_is_the_encoders_own_map(lab, name, size):
    encoder, pixels = load_encoder(lab / name), torch.rand(2, 3, *size, generator=torch.Generator().manual_seed(0))
    maps, own = features.feature_maps(encoder, pixels), encoder(pixels).feature_maps[-1].permute(0, 2, 3, 1)
    assert [each.shape[-1] for each in maps] == features.channel_counts(encoder)
    width = own.shape[-1]
    torch.testing.assert_close(
        maps[3][..., -width:], torch.nn.functional.layer_norm(own, [width]), atol=0.02, rtol=0.02
    )


def test_training_prediction_and_scoring_fit_together(cli, lab, flags):
    said = cli("depth", lab / "data/rgb", *flags).err
    assert "a guess" in said
    assert len(said.splitlines()) == 2 + said.count("Compiling")  # No library's chatter.
    assert tifffile.imread("depth/0.tif").shape == (48, 64)
    scores = json.loads(cli("eval depth --protocol nyu --json --truth", lab / "data/depth").out)
    assert len(scores["results"]) == 4
    assert scores["mean"]["abs_rel"] < 0.25
    assert "--protocol" in cli.refuses("eval depth --truth", lab / "data/depth")


def test_swin_trains_whole_with_the_papers_preset_and_resumes(cli, lab):
    run = f"train sidert {lab}/data --encoder {lab}/swin --preset paper --protocol kitti -o run"
    cli(f"{run} --steps 1")
    cli(f"{run} --steps 2 --resume")
    assert scitool.estimate_depth(RGB, weights="run/checkpoint.safetensors", encoder=lab / "swin").shape == (48, 64)
    assert "config.encoder_trained: True" in cli("info run/weights.safetensors").out


def test_low_rank_updates_start_at_zero_and_are_stored(cli, lab, model, flags):
    run = f"train sidert {lab}/data --adapt-encoder -o run"
    cli(f"{run} --steps 2", *flags)
    cli(f"{run} --steps 3 --resume", *flags)
    plain, adapted = (
        load_sidert(checkpoint.load(Path(path)), lab / "dino")
        for path in (model["weights"], "run/checkpoint.safetensors")
    )
    images = torch.from_numpy(RGB[None, :42, :56] / np.float32(255))
    before = plain.encode(images)[3]
    assert not torch.equal(adapted.encode(images)[3], before)
    assert adapt(plain.encoder, 4)
    assert torch.equal(plain.encode(images)[3], before)


def test_any_form_of_a_picture_gives_the_same_metres(cli, model, flags):
    Path("in").mkdir()
    Image.fromarray(RGB).save("in/plain.png")
    Image.fromarray(RGB).convert("RGBA").save("in/alpha.PNG")
    tifffile.imwrite("in/deep.tif", RGB.astype(np.uint16) * 257)
    tifffile.imwrite("in/plain.tif", RGB.astype(np.float32) / 255, photometric="rgb")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(RGB)).save("in/turned.png", exif=exif)
    cli("depth in", *flags)
    for stem in ("plain.png", "plain.tif", "alpha", "deep", "turned"):
        np.testing.assert_allclose(
            tifffile.imread(f"depth/{stem}.tif"), scitool.estimate_depth(RGB, **model), rtol=1e-3
        )


def test_a_hot_pixel_does_not_darken_the_picture():
    picture = RGB.astype(np.float32) * 4
    usual = white_of([picture])
    picture[9, 9] = 65535
    assert white_of([picture]) == pytest.approx(usual, rel=0.1)


def test_metres_scale_with_the_focal_length_from_any_source(cli, model, flags):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 1  # Pillow saves no EXIF whose first table is empty.
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: 50}
    Image.fromarray(RGB).save("a.png", exif=exif)
    Path("rig.toml").write_text("version = 1\n[lens]\nfocal_length_px = 200")
    at_100 = scitool.estimate_depth(RGB, focal_length=100, **model)
    for extra, focal in (
        ("", 50 * 80 / 43.267),
        ("--profile rig.toml", 200),
        ("--profile rig.toml --focal-length 30", 30),
    ):
        assert "guess" not in cli(f"depth a.png --force {extra}", *flags).err
        np.testing.assert_allclose(tifffile.imread("depth/a.tif"), at_100 * focal / 100, rtol=1e-3)


def test_png_and_point_cloud(cli, flags):
    Image.fromarray(RGB).save("a.png")
    cli("depth a.png --png --ply --focal-length 50", *flags)
    metres = tifffile.imread("depth/a.tif")
    np.testing.assert_allclose(scitool.load("depth/a.mm.png")[0], metres * 1000, atol=0.51)
    points = np.frombuffer(Path("depth/a.ply").read_bytes().partition(b"end_header\n")[2], "3f4,3u1")
    assert points[-1][0] == pytest.approx(metres[-1, -1] * np.array([31.5 / 50, 23.5 / 50, 1]))
    assert points[-1][1].tolist() == RGB[-1, -1].tolist()


def test_a_reconstruction_becomes_a_movie(cli, flags):
    cli("simulate --size 64x48 --snapshots 1")
    cli("reconstruct raw.mat --mask mask.mat --method gap-tv -o x.tif")
    cli("depth x.tif --movie --png", *flags)
    assert record("depth/x.tif")["shape"] == [8, 48, 64]
    assert len(scitool.load("depth/depth.mp4")) == len(scitool.load("depth/x-mm-png")) == 8


def test_a_bad_file_is_skipped_and_outputs_are_never_inputs(cli, flags):
    Image.fromarray(RGB).save("b.png")
    Path("a.jpg").write_text("no picture")
    for _ in range(2):
        result = cli.run("depth . -o . --png --force", *flags)
        assert (result.code, "1 of 2 inputs failed: a.jpg" in result.err) == (1, True)
        assert sorted(path.name for path in Path().iterdir()) == [
            "a.jpg",
            "b.mm.png",
            "b.png",
            "b.preview.png",
            "b.tif",
        ]


def test_unscorable_predictions_are_reported_and_not_averaged(cli):
    for folder, maps in (("p", {"a": 2, "b": 9, "c": 9}), ("t", {"A": 1, "b": 0})):
        Path(folder).mkdir()
        for name, metres in maps.items():
            np.save(f"{folder}/{name}.npy", np.full((48, 64), float(metres)))
    result = cli("eval p --truth t --protocol nyu --json")
    assert json.loads(result.out)["mean"]["abs_rel"] == 1
    assert "c.npy has no truth" in result.err
    assert "no valid pixel" in result.err


def test_a_missing_or_wrong_encoder_says_what_to_copy(cli, lab, model, monkeypatch):
    def offline(*_, **__):
        raise OSError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    Image.fromarray(RGB).save("a.png")
    assert "config.json and model.safetensors from https://huggingface.co/facebook/dinov2-small" in cli.refuses(
        "depth a.png"
    )
    assert "is not the encoder" in cli.refuses("depth a.png --encoder", lab / "dino")
    shutil.copytree(lab / "dino", "cut")
    Path("cut/model.safetensors").write_bytes(b"cut")
    assert "damaged" in cli.refuses("depth a.png --encoder cut --weights", model["weights"])


def test_the_input_width_is_stored_with_the_focal_length_at_that_scale(cli, lab, flags):
    setups = []
    for width in (56, 112):
        cli(f"train sidert {lab}/data --input-width {width} --steps 1 -o {width}", *flags)
        setups.append(checkpoint.load(Path(f"{width}/checkpoint.safetensors")).config)
    assert [each["pixels"] for each in setups] == [56 * 42, 112 * 84]
    assert setups[1]["focal_px"] == pytest.approx(2 * setups[0]["focal_px"])


def test_a_narrow_preview_grows_until_both_ends_of_its_bar_can_be_read():
    narrow, wide = (preview(np.full((20, width), 3, np.float32), (2.15, 4.41)) for width in (8, 300))
    half = narrow.shape[1] // 2
    np.testing.assert_array_equal(narrow[-14:, :half], wide[-14:, :half])
    np.testing.assert_array_equal(narrow[-14:, -half:], wide[-14:, -half:])


def test_a_folder_resumes_past_what_is_done_and_replaces_nothing_else(cli, flags):
    Path("shots").mkdir()
    for name in "abc":
        Image.fromarray(np.random.default_rng(ord(name)).integers(0, 255, (48, 64, 3), np.uint8)).save(
            f"shots/{name}.png"
        )
    cli("depth shots/a.png shots/b.png", *flags)
    Path("depth/b.preview.png").unlink()
    written = Path("depth/a.tif").stat().st_mtime_ns
    assert "1 of the inputs are already done" in cli("depth shots --resume --movie", *flags).out
    assert (Path("depth/a.tif").stat().st_mtime_ns, Path("depth/b.preview.png").exists()) == (written, True)
    assert len(scitool.load("depth/depth.mp4")) == 3
    assert "wrote" not in cli("depth shots --resume --movie", *flags).out
    assert "other inputs or settings" in cli.refuses("depth shots/a.png --resume --focal-length 70", *flags)


def test_a_map_of_another_version_is_not_resumed(cli, flags):
    Image.fromarray(RGB).save("a.png")
    cli("depth a.png", *flags)
    older = Path("depth/a.tif").read_bytes().replace(f'"{scitool.__version__}"'.encode(), b'"0.2.0"')
    Path("depth/a.tif").write_bytes(older)
    assert "Add --force" in cli.refuses("depth a.png --resume", *flags)


def test_a_second_head_leaves_the_first_alone_and_is_chosen_for_its_own_pictures(cli, lab, flags):
    street = np.random.default_rng(0).integers(0, (90, 255, 30), (48, 64, 3)).astype(np.uint8)
    for kind, values in (("rgb", street), ("depth", np.full((48, 64), 30 * 256, np.uint16))):
        Path("streets", kind).mkdir(parents=True)
        for number in range(5):
            Image.fromarray(np.roll(values, number, 1)).save(f"streets/{kind}/{number}.png")
    cli(f"train sidert {lab}/data --scenery indoor --steps 3 -o one", *flags)
    run = f"train sidert streets --protocol kitti --scenery Outdoor --encoder {lab}/dino -o two"
    cli(f"{run} --steps 2 --weights one/checkpoint.safetensors")
    cli(f"{run} --steps 12 --resume")
    one, two = ({"weights": f"{run}/checkpoint.safetensors", "encoder": lab / "dino"} for run in ("one", "two"))
    np.testing.assert_array_equal(scitool.estimate_depth(RGB, **two), scitool.estimate_depth(RGB, **one))
    both = f"depth streets/rgb/0.png {lab}/data/rgb/1.png --weights {two['weights']} --encoder {lab}/dino"
    assert "outdoor: 1, indoor: 1" in cli(both).out
    assert (record("depth/0.tif")["sceneries"], np.median(tifffile.imread("depth/0.tif")) > 10) == (["outdoor"], True)
    assert "indoor: 2" in cli(f"{both} --force --scenery indoor").out
    assert "outdoor or indoor" in cli.refuses(f"{both} --force --scenery lunar")


def test_an_unfamiliar_picture_is_named_and_recorded(cli, flags, monkeypatch):
    Image.fromarray(RGB).save("a.png")
    assert "unlike" not in cli("depth a.png", *flags).err
    monkeypatch.setattr("scitool.depth.sidert_network._MIN_SIMILARITY", 2)
    assert "a.png is unlike the pictures" in cli("depth a.png --force", *flags).err
    assert record("depth/a.tif")["unfamiliar_frames"] == 1
    np.save("truth.npy", np.full((48, 64), 2.0))
    assert "scored as if its values were metres" in cli("eval depth/a.tif --truth truth.npy --protocol nyu").err
    shutil.copy("a.png", "b.png")
    assert "a.png, b.png are unlike" in cli("depth a.png b.png --force", *flags).err


def test_a_focal_length_in_millimetres_is_refused(cli, model, flags):
    Image.fromarray(np.tile(RGB, (10, 10, 1))).save("a.png")
    assert "on a 36 mm sensor, 320" in cli.refuses("depth a.png --focal-length 18", *flags)
    for typed in ("18mm", "18 MM"):
        assert "divide by the sensor's width" in cli.run("depth a.png --focal-length", typed, *flags).err
    for focal_length in (5, "18mm"):
        with pytest.raises(scitool.ScitoolError, match="millimetres"):
            scitool.estimate_depth(RGB, focal_length=focal_length, **model)


def test_a_rare_field_of_view_gets_one_warning(cli, flags):
    for name in "ab":
        Image.fromarray(RGB).save(f"{name}.png")
    assert cli("depth a.png b.png --focal-length 14", *flags).err.count("133°, which is rare") == 1
    assert "rare" not in cli("depth a.png --force --focal-length 24", *flags).err


@pytest.mark.parametrize(("units", "right", "wrong"), [(1000, "nyu", "kitti"), (256, "kitti", "nyu")])
def test_the_wrong_protocol_gets_one_warning(cli, units, right, wrong):
    for folder in "pt":
        Path(folder).mkdir()
    for name in "ab":
        np.save(f"p/{name}.npy", np.full((48, 64), 4.4))
        Image.fromarray(np.full((48, 64), 4 * units, np.uint16)).save(f"t/{name}.png")
    assert cli(f"eval p --truth t --protocol {wrong}").err.count("times its truth") == 1
    assert "times its truth" not in cli(f"eval p --truth t --protocol {right}").err


def test_a_preview_gives_equal_ratios_equal_steps_of_colour():
    room, street = (preview(np.full((20, 300), near, np.float32), (1, near**2)) for near in (2, 9))
    np.testing.assert_allclose(room[0, 0], street[0, 0], atol=2)


def test_only_videos_are_steadied(cli, model, flags):
    frames = RGB + np.random.default_rng(0).normal(0, 8, (3, *RGB.shape))
    np.save("clip.npy", frames)
    for flag, steady in (("", True), ("--no-steady", False)):
        assert ("held steady: 1" in cli(f"depth clip.npy --force {flag}", *flags).out) == steady
        assert record("depth/clip.tif")["steadied"] == steady
        np.testing.assert_array_equal(
            scitool.load("depth/clip.tif"), scitool.estimate_depth(frames, steady=steady, **model)
        )


def test_bfloat16_is_recorded_and_changes_little(cli, model, flags, monkeypatch):
    Image.fromarray(RGB).save("a.png")
    monkeypatch.setattr("scitool.depth.sidert_network.HAS_AVX2", False)
    monkeypatch.setattr("scitool.depth.sidert_network.has_bfloat16", lambda _: True)
    cli("depth a.png", *flags)
    assert record("depth/a.tif")["precision"] == "bfloat16"
    exact = scitool.estimate_depth(RGB, precision="float32", **model)
    assert 0 < np.abs(tifffile.imread("depth/a.tif") / exact - 1).max() < 0.02
