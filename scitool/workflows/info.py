"""What a file holds, for `scitool info`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import numpy as np

from scitool.camera.profile import Sensor
from scitool.core import limits
from scitool.core.errors import ScitoolError, warn
from scitool.io import table_records
from scitool.io.discovery.roles import Role
from scitool.io.discovery.source import Source
from scitool.io.formats.stored import RECORD_NAME, Stored
from scitool.io.records import record_of
from scitool.weights import checkpoint

_VALUES_PER_READ = 2**22
_MAX_READS = 256


def describe(spec: str, sensor: Sensor) -> dict[str, Any]:
    """Return what a file holds and how it would be read, as `info --json` prints it."""
    if Path(spec).suffix.lower() in checkpoint.WEIGHTS_ENDINGS:
        record = _describe_weights(Path(spec))
        return {"file": spec, "format": "weights", "arrays": [], "stated": {}, "texts": {}, "record": record}
    if Path(spec).suffix.lower() == ".csv":
        record = table_records.read(Path(spec)).model_dump(mode="json", exclude_unset=True)
        return {"file": spec, "format": "table", "arrays": [], "stated": {}, "texts": {}, "record": record}
    return _describe_arrays(Source.open(spec, sensor))


def _describe_weights(path: Path) -> dict[str, Any]:
    weights = checkpoint.load(path)
    if path.suffix.lower() not in checkpoint.PICKLE_ENDINGS:
        return weights.summary()
    # A published file has no config and no checksum, so its tensors have to tell.
    from scitool.methods.stformer import load_network

    return weights.summary() | {"config": asdict(load_network(weights).architecture)}


def _describe_arrays(source: Source) -> dict[str, Any]:
    container = source.container
    arrays = [source.named] if source.named else container.arrays
    for stored in arrays:
        limits.check_values(stored.shape, stored.label, limits.MAX_VALUES)
    for message in container.missing.values():
        warn(message)
    whole = Source(container, None)
    candidates = {role: whole.candidates(role) for role in get_args(Role)}
    return {
        "file": str(container.path),
        "format": container.format,
        "arrays": [
            {"name": stored.name, "shape": stored.shape, "type": stored.dtype.name, "axes": stored.axes or None}
            | _value_range(stored)
            | _use(source, stored, [role for role, found in candidates.items() if stored in found])
            for stored in arrays
        ],
        "stated": container.stated.known(),
        "texts": {name: text[:200] for name, text in container.texts.items() if name != RECORD_NAME},
        "record": record.model_dump(mode="json", exclude_unset=True) if (record := record_of(container)) else {},
    }


def _value_range(stored: Stored) -> dict[str, Any]:
    """Return an array's least and greatest values, and how many are not finite. A very long one is sampled."""
    if stored.dtype.kind not in "biuf" or not stored.shape or not all(stored.shape):
        return {}
    if stored.is_written is not None and not stored.is_written.all():
        return {}
    axis = len(stored.shape) - 1 if stored.layout == "time last" else 0
    step = max(1, _VALUES_PER_READ * stored.shape[axis] // int(np.prod(stored.shape)))
    limits.check_values(stored.shape[:axis] + stored.shape[axis + 1 :], stored.label)
    starts = range(0, stored.shape[axis], step)
    chosen = starts[:: -(-len(starts) // _MAX_READS)]
    ends, bad = [], 0
    for start in chosen:
        values = np.real(stored.read(axis, start, start + step))
        finite = values[np.isfinite(values)]
        bad += values.size - finite.size
        ends += [float(finite.min()), float(finite.max())] if finite.size else []
    return {
        "min": min(ends, default=None),
        "max": max(ends, default=None),
        "not_finite": bad,
        "sampled": len(chosen) < len(starts),
    }


def _use(source: Source, stored: Stored, roles: list[str]) -> dict[str, Any]:
    if not roles:
        return {"role": None}
    role = source.stated_role(stored) if source.record else None
    role = role or (roles[0] if len(roles) == 1 else "any")
    try:
        stack = source.read_as(stored, role).stack()
    except ScitoolError as error:
        if source.select:
            raise
        return {"role": None, "note": str(error)}
    return {"role": role, "read_as": stack.shape}
