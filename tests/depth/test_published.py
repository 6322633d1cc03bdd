"""Published models, as tiny random ones in folders. No test downloads anything."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from scenes import picture, record

import scitool
from scitool.depth.published import is_published

pytestmark = pytest.mark.filterwarnings("ignore::scitool.ScitoolWarning")
RGB = picture()
RAMP = np.linspace([1.0] * 64, 4, 48, dtype=np.float32)
_VIT = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 16, "patch_size": 16}
_NECK = {"neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8}


def _config(kind):
    backbone = {**_VIT, "image_size": 64, "out_indices": [1, 2, 3, 4], "reshape_hidden_states": False}
    dinov2 = transformers.Dinov2Config(**backbone)
    if kind in ("relative", "metric"):
        sizes = {"reassemble_hidden_size": 16, "patch_size": 16, "max_depth": 20}
        return transformers.DepthAnythingConfig(backbone_config=dinov2, depth_estimation_type=kind, **sizes, **_NECK)
    if kind == "zoedepth":
        return transformers.ZoeDepthConfig(
            backbone_config=dinov2, bottleneck_features=8, num_relative_features=8, **_NECK
        )
    if kind == "glpn":
        return transformers.GLPNConfig(
            hidden_sizes=[8] * 4, depths=[1] * 4, num_attention_heads=[1] * 4, sr_ratios=[1] * 4
        )
    if kind == "depth_pro":
        parts = dict.fromkeys(("image_model_config", "patch_model_config", "fov_model_config"), dinov2)
        features = {"intermediate_hook_ids": [1], "intermediate_feature_dims": [8], "scaled_images_feature_dims": [8]}
        scales = {"scaled_images_ratios": [1], "scaled_images_overlap_ratios": [0.0], "patch_size": 64}
        return transformers.DepthProConfig(fusion_hidden_size=8, use_fov_model=True, **parts, **features, **scales)
    return transformers.DPTConfig(image_size=64, backbone_out_indices=[0, 1, 2, 3], **_VIT, **_NECK)


def save_model(kind, folder="model"):
    torch.manual_seed(0)
    model = transformers.AutoModelForDepthEstimation.from_config(_config(kind))
    model.save_pretrained(folder)
    processor = {"zoedepth": "ZoeDepth", "glpn": "GLPN", "depth_pro": "DepthPro"}.get(kind, "DPT")
    settings = {"image_processor_type": f"{processor}ImageProcessor", "size": {"height": 64, "width": 64}}
    Path(folder, "preprocessor_config.json").write_text(json.dumps(settings))
    Image.fromarray(RGB).save("a.png")
    return model


def answer_with(monkeypatch, model, values):
    outputs = SimpleNamespace(predicted_depth=torch.from_numpy(values)[None], field_of_view=torch.tensor([90.0]))
    monkeypatch.setattr(type(model), "__call__", lambda *_, **__: outputs)


@pytest.mark.parametrize(
    ("kind", "output"),
    [("dpt", "disparity"), ("relative", "disparity")]
    + [(each, "metres") for each in ("metric", "zoedepth", "glpn", "depth_pro")],
)
def test_each_family_runs_and_is_labelled(cli, kind, output):
    save_model(kind)
    said = cli("depth a.png --weights model --ply")
    found, depth = record("depth/a.tif"), scitool.load("depth/a.tif")[0]
    assert (found["model_output"], found["unit"]) == (output, "metres" if output == "metres" else "relative")
    assert ("gives disparity" if output == "disparity" else "own guess") in said.err
    assert depth.min() > 0
    np.testing.assert_array_equal(depth, scitool.estimate_depth(RGB, weights="model"))
    assert "published model model" in cli("cite depth/a.tif").out


def test_disparity_is_converted_fitted_and_scored(cli, monkeypatch):
    answer_with(monkeypatch, save_model("dpt"), 30 / RAMP - 5)
    cli("depth a.png --weights model")
    np.testing.assert_allclose(scitool.load("depth/a.tif")[0] * (30 / RAMP - 5), np.median(30 / RAMP - 5), rtol=1e-3)
    np.save("truth.npy", RAMP)
    scored = cli("eval depth/a.tif --truth truth.npy --protocol nyu --json")
    assert json.loads(scored.out)["mean"]["abs_rel"] < 1e-4
    assert "first fitted to its truth" in scored.err
    assert "unknown offset" in cli("depth a.png --weights model --force --distance 5,0=1").err
    fitted = scitool.estimate_depth(RGB, weights="model", distance={(5, 10): RAMP[10, 5], (5, 40): RAMP[40, 5]})
    np.testing.assert_allclose(fitted, RAMP, rtol=1e-4)


def test_depth_pro_is_scaled_by_the_focal_length(monkeypatch):
    answer_with(monkeypatch, save_model("depth_pro"), 1 / RAMP)
    np.testing.assert_allclose(scitool.estimate_depth(RGB, weights="model"), RAMP / 2, rtol=1e-5)
    np.testing.assert_allclose(scitool.estimate_depth(RGB, weights="model", focal_length=128), RAMP * 2, rtol=1e-5)


def test_zoedepth_sees_the_picture_without_margins(monkeypatch):
    model = save_model("zoedepth")
    monkeypatch.setattr(
        type(model), "__call__", lambda _, pixel_values: SimpleNamespace(predicted_depth=2 + pixel_values[:, 0])
    )
    gray = np.uint8(RAMP * 255 / 4)
    np.testing.assert_allclose(scitool.estimate_depth(gray, weights="model"), 1 + gray / 127.5, atol=0.03)


def test_a_name_is_downloaded_without_its_code(cli, monkeypatch):
    save_model("dpt", "remote")
    Path("remote/modeling.py").write_text("raise SystemExit")

    def download(name, *, allow_patterns, **_):
        if name != "lab/net":
            raise OSError
        Path("cache").mkdir(exist_ok=True)
        for path in (path for pattern in allow_patterns for path in Path("remote").glob(pattern)):
            shutil.copy(path, "cache")
        return "cache"

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    cli("depth a.png --weights lab/net")
    assert record("depth/a.tif")["published_model"] == "lab/net"
    assert not list(Path("cache").glob("*.py"))
    assert "https://huggingface.co/lab/other" in cli.refuses("depth a.png --force --weights lab/other")
    assert not any(map(is_published, ("sidert-dinov2", "run/weights.safetensors", "../net", "a/b/c")))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"model_type": "own", "auto_map": {"AutoConfig": "modeling.Config"}}, "runs no code"),
        ({"_attn_implementation_internal": "lab/kernel"}, "runs none"),
        ({"model_type": "vit"}, "gives no depth"),
        ({"num_hidden_layers": 5}, "lacks the tensor"),
    ],
)
def test_an_unfit_model_is_refused(cli, change, expected):
    save_model("dpt")
    Path("model/modeling.py").write_text("open('ran', 'w')")
    config = Path("model/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    assert expected in cli.refuses("depth a.png --weights model")


def test_a_pickle_is_read_as_tensors_only(cli):
    class Code:
        def __reduce__(self):
            return open, ("ran", "w")

    tensors = save_model("dpt").state_dict()
    Path("model/model.safetensors").unlink()
    assert "has no model.safetensors" in cli.refuses("depth a.png --weights model")
    torch.save({**tensors, "code": Code()}, "model/pytorch_model.bin")
    cli.refuses("depth a.png --weights model")
    torch.save(tensors, "model/pytorch_model.bin")
    cli("depth a.png --weights model")
    for flag in ("--scenery indoor", "--encoder model"):
        assert f"Leave out {flag.split()[0]}" in cli.refuses(f"depth a.png --force --weights model {flag}")
