"""Tiles, batches, half precision and memory: what a GPU needs, tried on the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scenes import capture, psnr

import scitool
from scitool.core.errors import is_out_of_memory
from scitool.methods.learned import runner
from scitool.methods.learned.inputs import network_inputs
from scitool.methods.learned.network import VideoNetwork
from scitool.methods.learned.runner import Learned
from scitool.methods.learned.runs import Run
from scitool.methods.method import Snapshot
from scitool.methods.unrolled import load_for_solving, load_network
from scitool.methods.unrolled.layers import Architecture
from scitool.weights import checkpoint

GRAY = checkpoint.shipped("unrolled-gray")


def snapshot(**options):
    meas, mask, _ = capture(**options)
    return Snapshot(meas / 255, mask, 0.0, options.get("bayer"))


def default_method(device="cpu"):
    return Learned(load_for_solving(checkpoint.load(GRAY), "cpu"), device)


def frames_of(method, snapshots):
    return [each.frames for each in method.solve_all(snapshots)]


def test_tiles_leave_no_seam():
    method, large = default_method(), snapshot(frames=4, size=(150, 170))
    (whole,) = frames_of(method, [large])
    method.tile_voxels = 4 * 112**2
    (tiled,) = frames_of(method, [large])
    assert 0 < np.abs(tiled - whole).mean((0, 1)).max() < 0.002


def test_batches_give_the_frames_of_single_snapshots():
    method, many = default_method(), [snapshot(frames=3, size=(21, 30), seed=n) for n in range(5)]
    single = frames_of(method, many)
    method.max_batch = 2
    np.testing.assert_allclose(frames_of(method, many), single, atol=1e-4)


def test_running_out_of_memory_shrinks_the_tiles_and_then_says_so(cli, monkeypatch):
    launch, room = Learned._launch, 128 * 128

    def limited(self, batch, half):
        if batch[0].snapshots[0].meas.size > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return launch(self, batch, half)

    monkeypatch.setattr(Learned, "_launch", limited)
    meas, mask, truth = capture(2, (160, 160))
    assert psnr(scitool.reconstruct(meas, mask), truth) > 35
    room = 0
    np.savez("c.npz", meas=meas, mask=mask)
    assert "not enough memory" in cli.refuses("reconstruct c.npz")


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    ],
)
def test_a_failed_allocation_in_a_library_counts_as_out_of_memory(message):
    assert is_out_of_memory(RuntimeError(message))
    assert not is_out_of_memory(RuntimeError("cuDNN error: CUDNN_STATUS_BAD_PARAM"))


def test_tiles_on_a_gpu_follow_its_free_memory(monkeypatch):
    sizes = []
    for free in (2**27, 2**28, 2**40, 2**41):
        monkeypatch.setattr(runner, "free_gpu_bytes", lambda _, free=free: free)
        sizes.append(default_method("cuda").tile_voxels)
    assert sizes[0] * load_network(checkpoint.load(GRAY)).gpu_bytes_per_voxel < 2**27
    assert sizes[1] == pytest.approx(2 * sizes[0], abs=2)
    assert sizes[1] < sizes[2] == sizes[3]


class Amplifier(VideoNetwork):
    """Returns GAP-TV's frames, by way of values that are `factor` times as large."""

    architecture = Architecture()
    side_multiple, tile_voxels = 1, 2**20

    def __init__(self, factor):
        super().__init__()
        self.factor, self.types = factor, []

    def forward(self, inputs):
        large = inputs.start[..., None] @ torch.full((1, 1), self.factor)
        self.types.append(large.dtype)
        return large[..., 0].float() / self.factor


@pytest.mark.parametrize(
    ("brightness", "factor", "types"),
    [(1, 1.0, [torch.half]), (1000, 1.0, [torch.float]), (4, 60_000.0, [torch.half, torch.float])],
)
def test_half_precision_gives_way_where_it_would_overflow(brightness, factor, types):
    small, network = snapshot(frames=2, size=(16, 16)), Amplifier(factor)
    small = replace(small, meas=brightness * small.meas)
    method = Learned(network, "cpu")
    method.half_precision = True
    np.testing.assert_allclose(
        frames_of(method, [small]), network_inputs([Run.alone(small)]).start, rtol=2e-3, atol=1e-3
    )
    assert network.types == types
