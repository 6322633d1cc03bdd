"""What keeps an unknown GPU from giving a wrong result, tried without one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from scenes import capture

import scitool
from scitool.core import devices
from scitool.methods import unrolled
from scitool.methods.learned import settings
from scitool.methods.stformer.attention import attend
from scitool.methods.stformer.network import Architecture, STFormer
from scitool.methods.unrolled.with_kernels import for_training
from scitool.training.video.starts import new_network
from scitool.weights import checkpoint

pytest.importorskip("triton", reason="needs Triton, which is built only for Linux")

from scitool.kernels.gpu import attention, correspondences, layer_norm
from scitool.methods.stformer.with_kernels import gpu
from scitool.methods.unrolled.with_kernels import gpu_motion

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def forgetting_trials():
    trials = gpu_motion.is_trusted, gpu._attention_is_trusted, gpu._norm_is_trusted, settings._suits_half
    for each in (*trials, devices._fault_of):
        each.cache_clear()
    yield
    for each in (*trials, devices._fault_of):
        each.cache_clear()


def test_every_kernel_compiles_for_ampere_and_hopper(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    script = Path(__file__).with_name("compile_for_gpus.py")
    sizes = subprocess.check_output([sys.executable, script], env=environment, text=True).split()[1::2]
    assert len(sizes) == 12
    assert all(int(size) > 1000 for size in sizes)


@pytest.mark.filterwarnings("error")
def test_the_right_motion_kernel_is_trusted():
    assert gpu_motion.is_trusted(DEVICE)


@pytest.mark.parametrize("fault", ["is off by", "cannot run"])
def test_a_wrong_motion_kernel_is_left_out(monkeypatch, fault):
    adjoint = correspondences.Route.adjoint
    factor = 1.02 if fault == "is off by" else None  # Multiplying by None raises, as a failed launch would.
    monkeypatch.setattr(correspondences.Route, "adjoint", lambda *given: adjoint(*given) * factor)
    monkeypatch.setattr(unrolled.with_kernels, "has_triton", lambda _: True)
    network = new_network(colour=False, stages=3)
    plain = network.tracker
    with pytest.warns(scitool.ScitoolWarning, match=f"kernel for motion {fault}"):
        for_training(network, f"{DEVICE}:0")
    assert network.tracker is plain


@pytest.mark.parametrize("wrong", [attention, layer_norm])
def test_only_the_stformer_kernel_with_a_wrong_gradient_is_left_out(monkeypatch, wrong):
    launch = wrong._launch

    def spoiled(*arrays, is_gradient):
        launch(*arrays, is_gradient=is_gradient)
        if is_gradient:
            arrays[-2].mul_(0.9)

    monkeypatch.setattr(wrong, "_launch", spoiled)
    network = STFormer(Architecture(layers=1))
    with pytest.warns(scitool.ScitoolWarning, match="plain PyTorch takes its place"):
        gpu.use_kernels(network, DEVICE)
    block = network.layers[0].blocks[0]
    assert (block.attn.attend is attend, type(block.norm1) is torch.nn.LayerNorm) == (
        wrong is attention,
        wrong is layer_norm,
    )


def test_half_precision_is_used_only_if_it_agrees():
    def spoiled(weights, device):
        network = unrolled.load_network(weights)
        network.register_forward_hook(
            lambda _, given, frames: frames * (1.02 if torch.is_autocast_enabled("cpu") else 1)
        )
        return network

    weights = checkpoint.load(checkpoint.shipped("unrolled-fast"))
    assert settings._suits_half(lambda weights, _: unrolled.load_network(weights), weights, "cpu")
    with pytest.warns(scitool.ScitoolWarning, match="Half precision is off by"):
        assert not settings._suits_half(spoiled, weights, "cpu")


def test_a_card_that_pytorch_cannot_run_is_passed_over(monkeypatch):
    ones = torch.ones

    def failing(*arguments, device=None, **options):
        if device == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice.")
        return ones(*arguments, device=device, **options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", failing)
    meas, mask, _ = capture(size=(16, 16))
    with pytest.warns(scitool.ScitoolWarning, match="The CPU is used, because .* no kernel image"):
        frames = scitool.reconstruct(meas, mask, effort="fast")
    assert (frames == scitool.reconstruct(meas, mask, effort="fast", device="cpu")).all()
    with pytest.raises(scitool.ScitoolError, match="cannot run on this GPU"):
        scitool.reconstruct(meas, mask, device="cuda")


def test_tf32_is_off_while_a_gpu_solves_and_as_it_was_afterwards():
    before = torch.backends.cudnn.allow_tf32
    with devices.without_tf32("cuda"):
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32 == before
