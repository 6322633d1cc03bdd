import csv
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from processes import IS_WINE
from scenes import capture

import scitool
from scitool.methods.learned.inputs import network_inputs
from scitool.methods.learned.runs import Run
from scitool.methods.method import Snapshot
from scitool.methods.stformer.network import Architecture, STFormer
from scitool.methods.stformer.with_kernels.cpu import use_attention_kernel
from scitool.methods.unrolled import load_network
from scitool.training import loop, process_group
from scitool.training.batches import batches
from scitool.training.optimiser import Optimiser
from scitool.training.video.clip_store import ClipStore
from scitool.training.video.task import VideoTask
from scitool.weights import checkpoint

SMALL = "clips -o run --patch-size 16 --frames 4 --device cpu"
SAMPLES = Path(__file__).parents[1] / "samples" / "v1"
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
        ("unrolled --weights first.safetensors", None),
        ("unrolled --weights first.safetensors --upgrade --bayer RGGB --relative-noise 0.01", "RGGB"),
        ("stformer", None),
        ("stformer --bayer RGGB", "RGGB"),
        ("stformer --preset paper", None),
        ("stformer --weights w.pth", None),
    ],
)
def test_each_start_trains_and_loads(cli, arguments, bayer):
    meas, mask, truth = capture(4, bayer=bayer)
    np.save("mask.npy", mask)
    shutil.copy(SAMPLES / "unrolled-flow.safetensors", "first.safetensors")
    torch.save(STFormer(Architecture(4, 1, 4)).state_dict(), "w.pth")
    cli(f"train {arguments} {SMALL} --steps 2")
    assert saved().training["steps"] == 2
    assert bool(saved().config.get("linked")) == ("unrolled" in arguments and not arguments.endswith("safetensors"))
    assert scitool.reconstruct(meas, mask, weights="run/checkpoint.safetensors", bayer=bayer).shape == truth.shape


def test_a_light_network_keeps_the_first_block_of_each_stage(cli):
    cli(f"train unrolled {SMALL} --stages 3 --light --steps 1")
    in_stages = [name for name in saved().tensors if name.startswith("stages.")]
    blocks = {name.removesuffix(".time.bias") for name in in_stages if name.endswith(".time.bias")}
    assert blocks == {"stages.0.blocks.0", "stages.1.blocks.0", "stages.2.blocks.0", "stages.2.blocks.1.blocks.0"}
    meas, mask, _ = capture()
    assert scitool.reconstruct(meas, mask, weights="run/weights.safetensors").shape == mask.shape


def stformer_as_trained():
    model = STFormer(Architecture(16, 1))
    use_attention_kernel(model)
    return model


@pytest.mark.parametrize("frames", [2, 4, 5, 8])
@pytest.mark.parametrize(
    "build",
    [stformer_as_trained, lambda: load_network(checkpoint.load(checkpoint.shipped("unrolled-gray")))],
)
def test_mixed_precision_gives_the_gradient_of_full_precision(build, frames):
    torch.manual_seed(0)
    model, (meas, mask, _) = build(), capture(frames, (28, 28))
    inputs, gradients = network_inputs([Run.alone(Snapshot(meas / 255, mask, 0.01))] * 2), []
    layers = {name: each for name, each in model.named_parameters() if each.ndim > 3}
    for half in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=half):
            loss = (model(inputs) - 2).square().mean()
        gradients.append(torch.autograd.grad(loss, list(layers.values())))
    for name, full, half in zip(layers, *gradients, strict=True):
        # A corrector's gradient is a small sum of terms that mostly cancel, so rounding shows more in it.
        assert (full - half).norm() < (0.8 if name.startswith("correctors.") else 0.4) * full.norm(), name


def test_a_stopped_run_resumes_to_the_weights_of_an_unbroken_one(cli, monkeypatch):
    run = f"train unrolled {SMALL} --steps 5"
    cli(run)
    unbroken = saved().tensors
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", (0, 0))  # A checkpoint at every step.
    step = loop.Trainer._step

    def interrupted(self, *given):
        if self._progress.step == 3:
            raise KeyboardInterrupt
        return step(self, *given)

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


def test_legs_and_workers_give_the_weights_of_one_unbroken_process(cli):
    run = f"train unrolled {SMALL} --steps 3"
    cli(run)
    unbroken = saved().tensors
    assert "paused at 33%" in cli(f"{run} --force --leg-minutes 1e-9").out
    assert "paused at 67%" in cli(f"{run} --resume --leg-minutes 1e-9 --workers 2").out
    assert "paused" not in cli(f"{run} --resume --leg-minutes 5 --workers 1").out
    for name, value in saved().tensors.items():
        np.testing.assert_array_equal(value, unbroken[name])


def test_a_run_of_the_first_release_resumes_with_its_optimiser(cli):
    Path("run").mkdir()
    shutil.copy(SAMPLES / "unfinished-training.safetensors", "run/checkpoint.safetensors")
    before = saved()
    stored = {name.removeprefix("optimiser/"): each for name, each in before.tensors.items() if "optimiser/" in name}
    optimiser = Optimiser(load_network(before), half_precision=False)
    optimiser.load({name: torch.tensor(each) for name, each in stored.items()})
    np.testing.assert_equal({name: each.numpy() for name, each in optimiser.state().items()}, stored)
    cli(f"train unrolled {SMALL} --steps 4 --resume")
    assert (saved().training["steps"], saved().tensors["optimiser/steps"]) == (4, 4)


def shape_and_value(rng, shape_rng):
    return shape_rng.integers(1000), rng.random()


def test_processes_draw_different_batches_of_one_shape():
    streams = (
        batches(shape_and_value, 0, 0, process_group.ProcessGroup(torch.device("cpu"), rank, 2), 0) for rank in (0, 1)
    )
    leader, follower = (np.array(list(islice(each, 6))) for each in streams)
    assert len(set(leader[:, 0])) == 6
    assert (leader[:, 0] == follower[:, 0]).all()
    assert (leader[:, 1] != follower[:, 1]).all()


@pytest.mark.skipif(IS_WINE, reason="PyTorch's launcher crashes under Wine, before it starts scitool")
def test_two_processes_take_the_steps_of_one_that_sees_both_batches(cli, monkeypatch):
    launcher = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2 -m scitool"
    command = f"train unrolled {SMALL} --steps 1"
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, *f"{launcher} {command}".split()], check=True, timeout=200, env=environment)
    together = saved()
    assert together.training["processes"] == 2

    def both(draw, seed, first_step, own, workers):
        ranks = [batches(draw, seed, first_step, replace(own, rank=rank), workers) for rank in (0, 1)]
        yield from zip(*ranks, strict=True)

    def distance():
        """Adam's first moment after one step is the gradient."""
        own, shared = (each.tensors["optimiser/mean"] for each in (saved(), together))
        return np.linalg.norm(own - shared) / np.linalg.norm(shared)

    cli(f"{command} --force")
    assert distance() > 0.2
    loss = VideoTask.loss
    monkeypatch.setattr(loop, "batches", both)
    monkeypatch.setattr(
        VideoTask, "loss", lambda self, model, pair, on: sum(loss(self, model, b, on) for b in pair) / 2
    )
    cli(f"{command} --force")
    assert distance() < 0.03


def test_spawned_workers_map_the_clips_and_copy_none():
    clips = [np.random.default_rng(n).integers(256, size=(9, 200, 300 + n), dtype=np.uint8) for n in range(2)]
    store = ClipStore(clips)
    assert len(store[1]) == 9  # Mapping them here must not add them to the pickle.
    sent = pickle.dumps(store)
    assert len(sent) < 1000
    np.testing.assert_equal(list(pickle.loads(sent)), clips)
