import numpy as np
import pytest
import torch
from PIL import Image
from scenes import picture

from scitool import cli as command_line


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """Two encoders, a data set in which lower is nearer, and weights trained on it."""
    from transformers import Dinov2Config, Dinov2Model, SwinConfig, SwinModel

    folder = tmp_path_factory.mktemp("lab")
    torch.manual_seed(0)
    Dinov2Model(
        Dinov2Config(hidden_size=16, num_hidden_layers=4, num_attention_heads=2, image_size=56)
    ).save_pretrained(folder / "dino")
    SwinModel(SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4)).save_pretrained(folder / "swin")
    for kind in ("rgb", "depth"):
        (folder / "data" / kind).mkdir(parents=True)
    for number in range(4):
        Image.fromarray(np.roll(picture(), 9 * number, 1)).save(folder / f"data/rgb/{number}.png")
        Image.fromarray(np.linspace([6000] * 64, 1000, 48).astype(np.uint16)).save(folder / f"data/depth/{number}.png")
    with pytest.raises(SystemExit, match="0"):
        command_line.run(
            ["train", "sidert", f"{folder}/data", "--encoder", f"{folder}/dino", "--steps", "40", "-o", f"{folder}/run"]
        )
    return folder


@pytest.fixture
def model(lab):
    return {"weights": lab / "run/weights.safetensors", "encoder": lab / "dino"}


@pytest.fixture
def flags(model):
    return ["--weights", model["weights"], "--encoder", model["encoder"]]
