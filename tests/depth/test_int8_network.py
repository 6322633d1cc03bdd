"""SideRT with its kernels against plain SideRT, on small random encoders."""

import numpy as np
import pytest
import torch
from PIL import Image
from scenes import picture, record

import scitool
from scitool.depth.int8 import with_kernels
from scitool.depth.sidert import Setup, SideRT
from scitool.kernels.cpu.token_products import HAS_AVX2

pytestmark = pytest.mark.skipif(not HAS_AVX2, reason="needs an x86 processor with AVX2")


@pytest.mark.parametrize(("family", "size"), [("dinov2", (70, 98)), ("swin", (64, 96)), ("swin", (224, 32))])
def test_the_kernels_give_the_plain_networks_features_and_depth(family, size):
    from transformers import Dinov2Backbone, Dinov2Config, SwinBackbone, SwinConfig

    torch.manual_seed(0)
    if family == "swin":
        encoder = SwinBackbone(SwinConfig(embed_dim=16, depths=[2] * 4, num_heads=[2] * 4))
    else:
        encoder = Dinov2Backbone(Dinov2Config(hidden_size=32, num_hidden_layers=4, num_attention_heads=2))
    model, images = (
        SideRT(encoder.eval(), Setup(None, None, 0, False, 1, 1, 10, rank=2)).eval(),
        torch.rand(2, *size, 3),
    )
    with torch.no_grad():
        for name, value in (*encoder.named_parameters(), *model.named_parameters()):
            spread = 1 if "bias_table" in name else 0.3 * value.shape[-1] ** -0.5 if value.ndim > 1 else 0.2
            value.add_(spread * torch.randn_like(value))
        plain = [*model.encode(images), model(images, size)[-1]]
        fast = [*with_kernels(model).encode(images), model(images, size)[-1]]
    for values, exact in zip(fast, plain, strict=True):
        assert 0 < (values - exact).std() < 0.03 * exact.std()


@pytest.mark.filterwarnings("ignore:.*unlike the pictures")
def test_int8_is_the_default_and_is_recorded(cli, model, flags):
    Image.fromarray(picture()).save("a.png")
    cli("depth a.png --device cpu", *flags)
    assert record("depth/a.tif")["precision"] == "int8"
    exact = scitool.estimate_depth(picture(), precision="float32", **model)
    assert 0 < np.abs(scitool.load("depth/a.tif") / exact - 1).max() < 0.02
