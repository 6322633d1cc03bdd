"""Checkpoints: safetensors files whose metadata says which network they belong to. Loading one runs no code."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from scitool.arrays import Array, describe_shape
from scitool.errors import ScitoolError
from scitool.io.formats import check_file
from scitool.io.outputs import staged
from scitool.io.stored import reading

if TYPE_CHECKING:
    from torch import nn

FORMAT_VERSION = 1
OPTIMISER_PREFIX = "optimiser/"
_METADATA_KEY = "scitool"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    network: str
    config: dict[str, Any]
    training: dict[str, Any]
    tensors: dict[str, Array]

    def load_into(self, model: "nn.Module", optional_prefix: str | None = None) -> None:
        """Every tensor must fit. Only those under `optional_prefix` may be absent."""
        import torch

        wanted = model.state_dict()
        given = {name: value for name, value in self.tensors.items() if not name.startswith(OPTIMISER_PREFIX)}
        faults = [f"the tensor {name} is not part of the network" for name in given if name not in wanted]
        for name, parameter in wanted.items():
            if name not in given:
                if not (optional_prefix and name.startswith(optional_prefix)):
                    faults.append(f"the tensor {name} is missing")
            elif given[name].shape != parameter.shape:
                faults.append(
                    f"the tensor {name} is {describe_shape(given[name].shape)}, not {describe_shape(parameter.shape)}"
                )
        if faults:
            raise ScitoolError(f"{self.path} does not fit: {faults[0]}. Use a file that `scitool train` wrote.")
        model.load_state_dict({name: torch.tensor(value) for name, value in given.items()}, strict=False)


def shipped(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.safetensors")


def _digest(tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def save(checkpoint: Checkpoint) -> None:
    tensors = {name: np.asarray(value, order="C") for name, value in checkpoint.tensors.items()}
    about = {
        "format_version": FORMAT_VERSION,
        "network": checkpoint.network,
        "config": checkpoint.config,
        "training": checkpoint.training,
        "tensors_sha256": _digest(tensors),
    }
    with staged(checkpoint.path) as (scratch,):
        scratch.write_bytes(safetensors.numpy.save(tensors, {_METADATA_KEY: json.dumps(about)}))


def load(path: Path) -> Checkpoint:
    check_file(path)
    if path.suffix.lower() in (".pth", ".pt", ".ckpt", ".pkl"):
        raise ScitoolError(
            f"{path} is a PyTorch pickle, so it holds weights for another network. "
            "Use a .safetensors file from `scitool train`, or leave out --weights."
        )
    with reading(path), safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if _METADATA_KEY not in metadata:
            raise ScitoolError(
                f"{path} holds weights for another network: scitool did not write it. "
                "Use a file from `scitool train`, or leave out --weights."
            )
        about = json.loads(metadata[_METADATA_KEY])
        if about["format_version"] > FORMAT_VERSION:
            raise ScitoolError(f"{path} has checkpoint format {about['format_version']}. Upgrade scitool to load it.")
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        if _digest(tensors) != about["tensors_sha256"]:
            raise ValueError("its tensors do not match their checksum")
        if not all(np.isfinite(value).all() for value in tensors.values()):
            raise ValueError("its tensors are not all finite")
        return Checkpoint(path, about["network"], dict(about["config"]), dict(about["training"]), tensors)
