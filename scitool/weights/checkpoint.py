"""Checkpoints: safetensors files whose metadata says which network they belong to. Loading one runs no code."""

import functools
import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from scitool.core.arrays import Array, describe_shape
from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.io.formats import check_file
from scitool.io.formats.stored import reading
from scitool.io.hashes import sha256_of
from scitool.io.outputs import staged
from scitool.weights import download

if TYPE_CHECKING:
    from torch import nn

FORMAT_VERSION = 1
OPTIMISER_PREFIX = "optimiser/"
PICKLE_ENDINGS = (".pth", ".pt", ".ckpt", ".pkl", ".tar")
WEIGHTS_ENDINGS = (".safetensors", *PICKLE_ENDINGS)
_METADATA_KEY = "scitool"


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A checkpoint holds a network's tensors, the config that rebuilds it, and how it was trained."""

    path: Path
    network: str
    config: dict[str, Any]
    training: dict[str, Any]
    tensors: dict[str, Array]
    sha256: str = ""  # Of the file that it was loaded from.

    @property
    def fingerprint(self) -> dict[str, str]:
        """The file's path and hash, for a result's record."""
        return {"path": str(self.path.resolve()), "sha256": self.sha256}

    def check_network(self, *names: str) -> None:
        """Refuse weights that belong to none of these networks."""
        if self.network not in names:
            raise ScitoolError(
                f"{self.path} holds weights for another network: {self.network}, not {' or '.join(names)}. "
                f"Use the command or {option('method')} that they belong to, or leave out {option('weights')}."
            )

    def summary(self) -> dict[str, Any]:
        """Return what `scitool info` shows."""
        parameters = sum(value.size for name, value in self.tensors.items() if not name.startswith(OPTIMISER_PREFIX))
        training = {key: value for key, value in self.training.items() if key != "progress"}
        return {"network": self.network, "parameters": parameters, "config": self.config, "training": training}

    def shape_of(self, name: str, axes: int) -> tuple[int, ...]:
        """Return the shape of a tensor, which must exist and have this many axes."""
        if name not in self.tensors:
            raise self._misfit(f"the tensor {name} is missing")
        shape = self.tensors[name].shape
        if len(shape) != axes or not all(shape):
            raise self._misfit(f"the tensor {name} is {describe_shape(shape)}, where {axes} axes are expected")
        return shape

    def expect(self, name: str, shape: tuple[int, ...]) -> None:
        """Refuse the file unless a tensor has this shape."""
        if (found := self.shape_of(name, len(shape))) != shape:
            raise self._misfit(f"the tensor {name} is {describe_shape(found)}, not {describe_shape(shape)}")

    def count_of(self, prefix: str) -> int:
        """Return how many numbered modules there are under a prefix."""
        return len({name.removeprefix(prefix).split(".")[0] for name in self.tensors if name.startswith(prefix)})

    def part(self, prefix: str, network: str, config: dict[str, Any]) -> "Checkpoint":
        """Return the tensors under a prefix as the checkpoint of a network that this one contains."""
        own = {name.removeprefix(prefix): value for name, value in self.tensors.items() if name.startswith(prefix)}
        return replace(self, network=network, config=config, tensors=own)

    def load_into(self, model: "nn.Module", optional_prefixes: tuple[str, ...] = ()) -> None:
        """Copy the tensors into a model. All must fit, and only those under `optional_prefixes` may be absent."""
        import torch

        wanted = model.state_dict()
        given = {name: value for name, value in self.tensors.items() if not name.startswith(OPTIMISER_PREFIX)}
        for name, parameter in wanted.items():
            if name in given or not name.startswith(optional_prefixes):
                self.expect(name, tuple(parameter.shape))
        if extra := [name for name in given if name not in wanted]:
            raise self._misfit(f"the tensor {extra[0]} is not part of the network")
        model.load_state_dict({name: torch.tensor(value) for name, value in given.items()}, strict=False)

    def _misfit(self, fault: str) -> ScitoolError:
        return ScitoolError(
            f"{self.path} does not fit: {fault}. Copy the file again, or leave out {option('weights')}."
        )


def shipped(name: str) -> Path:
    """Return the path of weights that come with scitool."""
    return Path(__file__).with_name(f"{name}.safetensors")


def _digest(tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def save(checkpoint: Checkpoint) -> None:
    """Write a checkpoint to its path, where it appears only when whole."""
    tensors = {name: np.asarray(value, order="C") for name, value in checkpoint.tensors.items()}
    about = {
        "format_version": FORMAT_VERSION,
        "network": checkpoint.network,
        "config": checkpoint.config,
        "training": checkpoint.training,
        "tensors_sha256": _digest(tensors),
    }
    with staged(checkpoint.path, force=True) as (scratch,):
        scratch.write_bytes(safetensors.numpy.save(tensors, {_METADATA_KEY: json.dumps(about)}))


def load(path: Path) -> Checkpoint:
    """Return the checkpoint in a file, or the published one that `path` names."""
    if named := download.named_by(path):
        path = download.fetch(named)
    if (inside := path / "weights.safetensors").is_file():
        raise ScitoolError(f"{path} is a training run's folder. Name {inside}.")
    check_file(path)
    return _load_content(path, sha256_of(path))


@functools.lru_cache(maxsize=2)  # A script may call `reconstruct` once for each snapshot.
def _load_content(path: Path, sha256: str) -> Checkpoint:
    if path.suffix.lower() in PICKLE_ENDINGS:
        from scitool.weights.published import read_tensors

        loaded = Checkpoint(path, "stformer", {}, {}, read_tensors(path))
    else:
        loaded = _load_own(path)
    for name, value in loaded.tensors.items():
        if not np.isfinite(value).all():
            raise ScitoolError(f"{path} is damaged: the tensor {name} is not finite. Use an earlier checkpoint.")
    return replace(loaded, sha256=sha256)


def _load_own(path: Path) -> Checkpoint:
    with reading(path), safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if _METADATA_KEY not in metadata:
            raise ScitoolError(
                f"{path} holds weights for another network: scitool did not write it. "
                f"Use a file from `scitool train`, or leave out {option('weights')}."
            )
        about = json.loads(metadata[_METADATA_KEY])
        if about["format_version"] > FORMAT_VERSION:
            raise ScitoolError(f"{path} has checkpoint format {about['format_version']}. Upgrade scitool to load it.")
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        if _digest(tensors) != about["tensors_sha256"]:
            raise ValueError("its tensors do not match their checksum")
        return Checkpoint(path, about["network"], dict(about["config"]), dict(about["training"]), tensors)
