import numpy as np
import pytest
import torch
from plain_stformer import plain_stformer
from scenes import capture

import scitool
from scitool.methods.stformer.network import SIZES, Architecture, STFormer
from scitool.methods.stformer.with_kernels import cpu as on_cpu


def publish(frames=8, colour=False):
    """A small checkpoint in the authors' format, with weights large enough for every part to matter."""
    torch.manual_seed(0)
    state = STFormer(Architecture(4, 1, frames, colour)).state_dict()
    state = {name: torch.randn_like(each) if "table" in name else 2 * each for name, each in state.items()}
    torch.save({"model_state_dict": {f"module.{name}": each for name, each in state.items()}}, "w.pth")
    return state


@pytest.mark.parametrize(("size", "count"), [("S", 1_230_497), ("B", 19_490_177), ("L", 36_823_169)])
def test_parameter_counts(size, count):
    with torch.device("meta"):
        assert sum(each.numel() for each in STFormer(Architecture(*SIZES[size])).parameters()) == count


@pytest.mark.parametrize(
    ("frames", "size", "bayer"), [(8, (36, 60), None), (3, (12, 10), None), (40, (28, 16), None), (4, (30, 44), "RGGB")]
)
def test_it_matches_the_plain_implementation(frames, size, bayer):
    state = publish(frames, bool(bayer))
    meas, mask, _ = capture(frames, size, bayer=bayer)
    expected = plain_stformer(state, torch.tensor(meas / 255), torch.tensor(mask)).numpy()
    result = scitool.reconstruct(meas, mask, weights="w.pth", bayer=bayer, peak=255, device="cpu") / 255
    np.testing.assert_allclose(result, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("shape", [(2, 5, 36, 18, 1), (1, 2, 14, 14, 1)])
@pytest.mark.parametrize("shortcut", [on_cpu.use_attention_kernel, on_cpu.fuse_blocks])
def test_the_cpu_kernels_compute_what_the_plain_network_does(shape, shortcut):
    model, volumes = STFormer(Architecture(4, 1, 8)), torch.rand(shape)
    model.load_state_dict(publish())
    with torch.no_grad():
        expected = model.transform(volumes)
        shortcut(model)
        torch.testing.assert_close(model.transform(volumes), expected, atol=1e-4 * expected.abs().max(), rtol=0)


def test_other_bayer_orders_and_odd_sizes_are_padded_and_cropped():
    publish(4, colour=True)
    meas, mask, _ = capture(4, (30, 44), bayer="RGGB")
    meas[0], meas[:, 0], mask[:, 0], mask[:, :, 0] = meas[2], meas[:, 2], mask[:, 2], mask[:, :, 2]
    meas[0, 0], mask[:, 0, 0] = meas[2, 2], mask[:, 2, 2]
    whole = scitool.reconstruct(meas, mask, weights="w.pth", bayer="RGGB", peak=255, device="cpu")
    part = scitool.reconstruct(meas[1:, 1:], mask[:, 1:, 1:], weights="w.pth", bayer="BGGR", peak=255, device="cpu")
    np.testing.assert_allclose(part, whole[:, 1:, 1:], atol=1e-4 * np.abs(whole).max())


def test_published_weights_name_what_they_cannot_do(cli):
    state = publish()
    cli("simulate --size 32x32 --snapshots 1 --mask-kind gray")
    run = "reconstruct raw.mat --mask mask.mat --weights w.pth"
    assert "tied to 8 frames" in cli.refuses(f"{run} --frames 5")
    assert "gray weights" in cli.refuses(f"{run} --bayer RGGB")
    assert "trained on binary" in cli(f"{run} -o out.npy").err
    assert "config.frames: 8" in cli("info w.pth").out
    table = "layers.0.blocks.0.time_attn.relative_position_bias_table"
    torch.save(state | {table: state[table][:14]}, "w.pth")
    assert f"{table} is 14x4, not 15x4" in cli.refuses(run)
    del state["conv2.2.bias"]
    torch.save(state, "w.pth")
    assert "conv2.2.bias is missing" in cli.refuses(run)
    assert "conv2.2.bias is missing" in cli.refuses("info w.pth")
    torch.save(STFormer(Architecture(3, 1)).state_dict(), "w.pth")
    assert "width of 3" in cli.refuses(run)
