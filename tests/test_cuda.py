from collections import namedtuple
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from scenes import capture, psnr

import scitool
from scitool.methods.stformer.attention import HEADS, attend

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
Pair = namedtuple("Pair", "given wanted")


@pytest.mark.filterwarnings("error::scitool.ScitoolWarning")  # As when a kernel fails its trial.
@pytest.mark.parametrize("bayer", [None, "GRBG"])
@pytest.mark.parametrize("method", ["gap-tv", "unrolled", "stformer"])
def test_the_gpu_scores_as_the_cpu_does(method, bayer):
    meas, mask, truth = capture(size=(57, 70), snapshots=10, bayer=bayer)
    on_cpu, on_gpu = (scitool.reconstruct(meas, mask, method, bayer=bayer, device=each) for each in ("cpu", "cuda"))
    assert psnr(on_gpu, truth) == pytest.approx(psnr(on_cpu, truth), abs=0.15)


@pytest.mark.parametrize("method", ["unrolled", "stformer"])
def test_float32_keeps_all_its_bits(method):
    meas, mask, _ = capture(size=(57, 70), snapshots=2)
    on_cpu, exact, half = (
        scitool.reconstruct(meas, mask, method, device=device, precision=precision)
        for device, precision in (("cpu", "float32"), ("cuda", "float32"), ("cuda", "auto"))
    )
    assert np.abs(exact - on_cpu).mean() < 0.3 * np.abs(half - on_cpu).mean()  # TF32 rounds as half precision does.


def test_a_replayed_graph_gives_the_gradient_of_each_new_batch():
    from scitool.training.gradients import CapturedGradients, DirectGradients

    model, batches = torch.nn.Linear(4, 1).cuda(), [Pair(torch.randn(n, 4), torch.randn(n, 1)) for n in (3, 5, 3)]
    twin = deepcopy(model)

    def loss_of(network):
        return lambda batch: (network(batch.given.cuda()) - batch.wanted.cuda()).square().mean()

    captured, direct = (
        CapturedGradients(model, loss_of(model), torch.device("cuda")),
        DirectGradients(twin, loss_of(twin)),
    )
    for batch in batches:
        torch.testing.assert_close(captured(batch), direct(batch))
        torch.testing.assert_close(model.weight.grad, twin.weight.grad)
    assert captured(Pair(batches[0].given * torch.inf, batches[0].wanted)).isnan()
    assert not model.weight.grad.any()


@pytest.mark.parametrize("network", ["unrolled", "stformer"])
def test_training(cli, clips, network):
    run = f"train {network} clips --steps 5 --device cuda --workers 2 -o run"
    assert "paused" in cli(f"{run} --leg-minutes 1e-9").out
    cli(f"{run} --resume")
    assert np.isfinite(scitool.reconstruct(*capture()[:2], weights="run/checkpoint.safetensors")).all()


@pytest.mark.parametrize("weights", ["unrolled-gray", "stformer-s"])
def test_a_peak_far_too_low_does_not_overflow(weights):
    path = Path(__file__).with_name("samples") / "v1" / f"{weights}.safetensors"
    assert np.isfinite(scitool.reconstruct(*capture()[:2], weights=path, peak=0.25, device="cuda")).all()


def test_attention_takes_more_windows_than_one_launch_can():
    qkv, bias = torch.randn(70_000, 49, 3 * HEADS * 8), torch.randn(HEADS, 49, 49)
    arguments = [each.cuda() for each in (qkv, bias, torch.randint(2, (7, 49)))]
    torch.testing.assert_close(attend(*arguments)[-7:], attend(arguments[0][-7:], *arguments[1:]), atol=1e-3, rtol=1e-3)


def test_the_operator_stays_on_the_gpu():
    meas, mask, truth = capture()
    result = scitool.Operator(mask)(torch.tensor(truth, device="cuda"))
    assert result.is_cuda
    np.testing.assert_allclose(result.cpu(), meas, rtol=1e-5)
