"""The record inside each stored result: JSON that says how it was made."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from scitool import __version__
from scitool.errors import ScitoolError
from scitool.io.images import pictures_in
from scitool.io.stored import RECORD_NAME, Container, reading

FORMAT_VERSION = 1
Record = dict[str, Any]


def encode(kind: str, fields: Record) -> str:
    created = datetime.now(UTC).isoformat(timespec="seconds")
    head = {"format_version": FORMAT_VERSION, "kind": kind, "scitool_version": __version__, "created": created}
    return json.dumps(head | fields)


def record_of(container: Container) -> Record:
    """Empty for a file that scitool did not write."""
    if RECORD_NAME not in container.texts:
        return {}
    with reading(container.path):
        record = json.loads(container.texts[RECORD_NAME])
        if record["format_version"] > FORMAT_VERSION:
            raise ScitoolError(
                f"{container.path} has result format {record['format_version']}. Upgrade scitool to open it."
            )
    return record


def fingerprint(path: Path) -> Record:
    """Where a file or a folder of images is, and a hash of its bytes."""
    digest = hashlib.sha256()
    for member in pictures_in(path) if path.is_dir() else [path]:
        with reading(member), member.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return {"path": str(path.resolve()), "sha256": digest.hexdigest()}
