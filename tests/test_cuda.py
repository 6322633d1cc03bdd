import numpy as np
import pytest
import torch
from scenes import capture, psnr

import scitool

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("bayer", [None, "GRBG"])
@pytest.mark.parametrize("method", ["gap-tv", "unrolled", "stformer"])
def test_the_gpu_scores_as_the_cpu_does(method, bayer):
    meas, mask, truth = capture(size=(97, 110), snapshots=20, bayer=bayer)
    on_cpu, on_gpu = (scitool.reconstruct(meas, mask, method, bayer=bayer, device=each) for each in ("cpu", "cuda"))
    assert psnr(on_gpu, truth) == pytest.approx(psnr(on_cpu, truth), abs=0.05)


@pytest.mark.parametrize("network", ["unrolled", "stformer"])
def test_training(cli, clips, network):
    cli(f"train {network} clips --steps 5 --device cuda -o run")
    assert np.isfinite(scitool.reconstruct(*capture()[:2], weights="run/checkpoint.safetensors")).all()
