"""SideRT on NYU's test images, through the commands, and its time against its encoder's."""

import json
import tempfile
from pathlib import Path

import torch

from benchmarks.measure import Table, best_times, command, devices
from scitool.depth.predictor import Predictor
from scitool.depth.sidert import SHIPPED


def nyu(data: Path) -> Table:
    table = [["weights", "images", "AbsRel", "RMSE", "delta1", "time over the encoder's", "images a second"]]
    for weights in SHIPPED:
        with tempfile.TemporaryDirectory() as folder:
            command(f"depth --weights {weights}", data / "nyu/test/rgb", folder=folder)
            scores = json.loads(
                command("eval depth --protocol nyu --json --truth", data / "nyu/test/depth", folder=folder).output
            )
        shares, rates = zip(*(_speed(weights, device) for device in devices()), strict=True)
        metrics = (f"{scores['mean'][name]:.3f}" for name in ("abs_rel", "rmse", "delta1"))
        table.append([f"`{weights}`", str(len(scores["results"])), *metrics, ", ".join(shares), ", ".join(rates)])
    return table


@torch.inference_mode()
def _speed(weights: str, device: str) -> tuple[str, str]:
    predictor = Predictor(weights, None, device)
    model, size = predictor.model, predictor.model.input_size((480, 640))
    images = torch.rand(predictor.batch_size, *size, 3, device=device)
    times = best_times(
        {
            "encoder": lambda: model.encoder(images.permute(0, 3, 1, 2)).feature_maps[-1].sum().item(),
            "whole": lambda: model(images, size)[-1].sum().item(),
        },
        rounds=8,
    )
    return f"{times['whole'] / times['encoder']:.2f} ({device})", f"{len(images) / times['whole']:.1f} ({device})"
