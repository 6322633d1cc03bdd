import csv
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from scenes import capture

import scitool
from scitool.reconstruction.method import Snapshot
from scitool.reconstruction.network_inputs import network_inputs
from scitool.reconstruction.networks import load_network
from scitool.reconstruction.stformer_network import Architecture, STFormer
from scitool.training import loop, team
from scitool.training.video_task import VideoTask
from scitool.weights import checkpoint

SMALL = "clips -o run --patch-size 16 --frames 4 --device cpu"
pytestmark = pytest.mark.usefixtures("clips")


def saved(path="run/checkpoint.safetensors"):
    return checkpoint.load(Path(path))


def log():
    return list(csv.DictReader(Path("run/log.csv").read_text().splitlines()))


def test_training_from_scratch_improves_and_its_output_loads(cli):
    cli(f"train unrolled {SMALL} --from-scratch --steps 40 --batch-size 4")
    assert float(log()[-1]["validation"]) > float(log()[0]["validation"]) + 0.05
    assert Path("run/curve.png").exists()
    meas, mask, _ = capture()
    assert scitool.reconstruct(meas, mask, weights="run/weights.safetensors").shape == mask.shape


@pytest.mark.parametrize(("scores", "kept"), [((30, 29), "the starting ones"), ((30, 31), "step 1")])
def test_the_run_says_which_weights_it_kept(cli, monkeypatch, scores, kept):
    coming = iter(scores)
    monkeypatch.setattr(VideoTask, "validate", lambda *_: next(coming))
    assert f"weights kept: {kept}" in cli(f"train unrolled {SMALL} --steps 1").out


@pytest.mark.parametrize(
    ("arguments", "bayer"),
    [
        ("unrolled --mask mask.npy", None),
        ("unrolled --bayer GRBG", "GRBG"),
        ("stformer", None),
        ("stformer --bayer RGGB", "RGGB"),
        ("stformer --preset paper", None),
        ("stformer --weights w.pth", None),
    ],
)
def test_each_start_trains_and_loads(cli, arguments, bayer):
    meas, mask, truth = capture(4, bayer=bayer)
    np.save("mask.npy", mask)
    torch.save(STFormer(Architecture(4, 1, 4)).state_dict(), "w.pth")
    cli(f"train {arguments} {SMALL} --steps 2")
    assert saved().training["steps"] == 2
    assert scitool.reconstruct(meas, mask, weights="run/checkpoint.safetensors", bayer=bayer).shape == truth.shape


@pytest.mark.parametrize("frames", [2, 4, 5, 8])
@pytest.mark.parametrize(
    "build",
    [lambda: STFormer(Architecture(16, 1)), lambda: load_network(checkpoint.load(checkpoint.shipped("unrolled-gray")))],
)
def test_mixed_precision_gives_the_gradient_of_full_precision(build, frames):
    torch.manual_seed(0)
    model, (meas, mask, _) = build(), capture(frames, (28, 28))
    inputs, gradients = network_inputs([Snapshot(meas / 255, mask, 0.01)] * 2, "cpu"), []
    for half in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=half):
            loss = (model(inputs) - 2).square().mean()
        gradients.append(torch.autograd.grad(loss, [each for each in model.parameters() if each.ndim > 3]))
    assert all((full - half).norm() < 0.4 * full.norm() for full, half in zip(*gradients, strict=True))


def test_a_stopped_run_resumes_to_the_weights_of_an_unbroken_one(cli, monkeypatch):
    run = f"train unrolled {SMALL} --steps 5"
    cli(run)
    unbroken = saved().tensors
    monkeypatch.setattr(loop.Schedule.__init__, "__defaults__", (0, False, 0))  # A checkpoint at every step.
    step = loop.Trainer._step

    def interrupted(self, model):
        if self._progress.step == 3:
            raise KeyboardInterrupt
        return step(self, model)

    with monkeypatch.context() as patch:
        patch.setattr(loop.Trainer, "_step", interrupted)
        assert cli.run(f"{run} --force").code
    assert saved().training["steps"] == 3
    assert "--resume" in cli.refuses(run)
    assert "seed 0, not 1" in cli.refuses(f"{run} --resume --seed 1")
    cli(f"{run} --resume")
    for name, value in saved().tensors.items():
        np.testing.assert_array_equal(value, unbroken[name])


def test_a_loss_that_is_not_finite_never_replaces_a_checkpoint(cli, monkeypatch):
    cli(f"train unrolled {SMALL} --steps 1")
    loss = VideoTask.loss
    monkeypatch.setattr(VideoTask, "loss", lambda *given: loss(*given) * np.nan)
    assert "not finite" in cli.refuses(f"train unrolled {SMALL} --steps 50 --resume")


def test_bad_clips_are_named_and_skipped(cli):
    Path("clips/broken.mp4").write_text("no video")
    np.save("clips/short.npy", np.ones((2, 64, 64)))
    said = cli(f"train unrolled {SMALL} --steps 1").err
    assert "broken.mp4" in said
    assert "short.npy is too short" in said
    Path("empty").mkdir()
    assert "no usable clip" in cli.refuses("train unrolled empty")


def test_processes_draw_different_batches_of_one_shape(cli, monkeypatch):
    squared_errors, batches = VideoTask._squared_errors, []

    def recording(task, model, examples, device):
        if model.training:
            batches.append(examples[0][1])
        return squared_errors(task, model, examples, device)

    monkeypatch.setattr(VideoTask, "_squared_errors", recording)
    command = "train unrolled clips -o run --patch-size 16 --batch-size 1 --device cpu --steps 6 --force"
    cli(command)
    monkeypatch.setattr(team, "Team", partial(team.Team, rank=1))
    cli(command)
    leader, follower = batches[:6], batches[6:]
    assert len({batch.shape for batch in leader}) > 1
    for first, second in zip(leader, follower, strict=True):
        assert first.shape == second.shape
        assert not np.array_equal(first, second)


def test_two_processes_share_the_work(cli):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        "2",
    ]
    command = f"train unrolled {SMALL} --steps 3"
    subprocess.run(
        [*launcher, "-m", "scitool", *command.split()],
        check=True,
        timeout=200,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    together = saved()
    cli(f"{command} --force")
    assert together.training["processes"] == 2
    assert not np.array_equal(together.tensors["context.bias"], saved().tensors["context.bias"])
